size: [640, 640]
resize: letterbox
matcher: {type: side_ratio}
coder: {type: cell, size: sqrt}
levels:
  - {stride: 8, anchors: [[160.0, 128.0]], scale_xy: 2.0}
  - {stride: 16, anchors: [[64.0, 512.0]], scale_xy: 2.0}
  - {stride: 32, anchors: [[320.0, 240.0]], scale_xy: 2.0}
fitted: true
classes: [ant, bee, grün]
