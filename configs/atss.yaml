# mmdetection's ATSS.
size: [1333, 800]
resize: shortest
priors: atss
matcher: {type: atss, nearest: 9}
coder: {type: offsets, weights: [10, 10, 5, 5]}
levels:
  - {stride: 8, anchors: [[64, 64]]}
  - {stride: 16, anchors: [[128, 128]]}
  - {stride: 32, anchors: [[256, 256]]}
  - {stride: 64, anchors: [[512, 512]]}
  - {stride: 128, anchors: [[1024, 1024]]}
