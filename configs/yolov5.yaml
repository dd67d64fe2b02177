# YOLOv5.
size: [640, 640]
resize: letterbox
matcher: {type: side_ratio, limit: 4}
coder: {type: cell, size: sqrt}
drop: {min_side: 2.001, max_ratio: 100, min_visible: 0.1, report_only: true}  # a side of exactly 2 px goes too
levels:
  - {stride: 8, anchors: [[10, 13], [16, 30], [33, 23]], scale_xy: 2}
  - {stride: 16, anchors: [[30, 61], [62, 45], [59, 119]], scale_xy: 2}
  - {stride: 32, anchors: [[116, 90], [156, 198], [373, 326]], scale_xy: 2}
