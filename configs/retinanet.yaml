# torchvision's RetinaNet. Sizes are √area in pixels; ratios are height / width.
size: [800, 800]
resize: pad
priors: retinanet
matcher: {type: iou, positive: 0.5, ignore: 0.4, best_slot: all_ties}
coder: {type: offsets}
levels:
  - {stride: 8, sizes: [32, 40, 50], ratios: [0.5, 1, 2]}
  - {stride: 16, sizes: [64, 80, 101], ratios: [0.5, 1, 2]}
  - {stride: 32, sizes: [128, 161, 203], ratios: [0.5, 1, 2]}
  - {stride: 64, sizes: [256, 322, 406], ratios: [0.5, 1, 2]}
  - {stride: 128, sizes: [512, 645, 812], ratios: [0.5, 1, 2]}
