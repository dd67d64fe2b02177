# torchvision's SSDlite. Sizes are a level's scale and the next one's, as fractions of the input.
size: [320, 320]
resize: stretch
priors: ssdlite
matcher: {type: iou, positive: 0.5, best_slot: last_box}
coder: {type: offsets, weights: [10, 10, 5, 5]}
levels:
  - {stride: 16, sizes: [0.2, 0.35], ratios: [2, 3]}
  - {stride: 32, sizes: [0.35, 0.5], ratios: [2, 3]}
  - {stride: 64, sizes: [0.5, 0.65], ratios: [2, 3]}
  - {stride: 128, sizes: [0.65, 0.8], ratios: [2, 3]}
  - {stride: 256, sizes: [0.8, 0.95], ratios: [2, 3]}
  - {stride: 512, sizes: [0.95, 1], ratios: [2, 3]}
