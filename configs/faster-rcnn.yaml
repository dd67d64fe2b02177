# The region proposal network of torchvision's Faster R-CNN with FPN. Sizes are √area; ratios are height / width.
size: [1333, 800]
resize: shortest
priors: retinanet
matcher: {type: iou, positive: 0.7, ignore: 0.3, best_slot: all_ties}
coder: {type: offsets}
levels:
  - {stride: 4, sizes: [32], ratios: [0.5, 1, 2]}
  - {stride: 8, sizes: [64], ratios: [0.5, 1, 2]}
  - {stride: 16, sizes: [128], ratios: [0.5, 1, 2]}
  - {stride: 32, sizes: [256], ratios: [0.5, 1, 2]}
  - {stride: 64, sizes: [512], ratios: [0.5, 1, 2]}
