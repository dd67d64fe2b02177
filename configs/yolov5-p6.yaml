# YOLOv5 with a fourth level, as in yolov5s6.
size: [1280, 1280]
resize: letterbox
matcher: {type: side_ratio, limit: 4}
coder: {type: cell, size: sqrt}
drop: {min_side: 2.001, max_ratio: 100, min_visible: 0.1, report_only: true}
levels:
  - {stride: 8, anchors: [[19, 27], [44, 40], [38, 94]], scale_xy: 2}
  - {stride: 16, anchors: [[96, 68], [86, 152], [180, 137]], scale_xy: 2}
  - {stride: 32, anchors: [[140, 301], [303, 264], [238, 542]], scale_xy: 2}
  - {stride: 64, anchors: [[436, 615], [739, 380], [925, 792]], scale_xy: 2}
