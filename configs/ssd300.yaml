# torchvision's SSD300. Sizes are a level's scale and the next one's, as fractions of the input.
size: [300, 300]
resize: stretch
priors: ssd
matcher: {type: iou, positive: 0.5, best_slot: last_box}
coder: {type: offsets, weights: [10, 10, 5, 5]}
levels:
  - {stride: 8, sizes: [0.07, 0.15], ratios: [2]}
  - {stride: 16, sizes: [0.15, 0.33], ratios: [2, 3]}
  - {stride: 32, sizes: [0.33, 0.51], ratios: [2, 3]}
  - {stride: 64, sizes: [0.51, 0.69], ratios: [2, 3]}
  - {stride: 100, sizes: [0.69, 0.87], ratios: [2]}
  - {stride: 300, sizes: [0.87, 1.05], ratios: [2]}
