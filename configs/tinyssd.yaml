# TinySSD from Dive into Deep Learning. Sizes are fractions of the input; ratios are width / height.
size: [256, 256]
resize: stretch
priors: tinyssd
matcher: {type: iou, positive: 0.5, best_slot: one_to_one}
coder: {type: offsets, weights: [10, 10, 5, 5], epsilon: 1.0e-6}
levels:
  - {stride: 8, sizes: [0.2, 0.272], ratios: [1, 2, 0.5]}
  - {stride: 16, sizes: [0.37, 0.447], ratios: [1, 2, 0.5]}
  - {stride: 32, sizes: [0.54, 0.619], ratios: [1, 2, 0.5]}
  - {stride: 64, sizes: [0.71, 0.79], ratios: [1, 2, 0.5]}
  - {stride: null, sizes: [0.88, 0.961], ratios: [1, 2, 0.5]}
