# YOLOv7, as its PyTorch trainer assigns with loss_ota: 0. OTA picks among these same slots.
size: [640, 640]
resize: letterbox
matcher: {type: side_ratio, limit: 4}
coder: {type: cell, size: sqrt}
drop: {min_side: 2.001, max_ratio: 20, min_visible: 0.1, report_only: true}  # a side of exactly 2 px goes too
levels:
  - {stride: 8, anchors: [[12, 16], [19, 36], [40, 28]], scale_xy: 2}
  - {stride: 16, anchors: [[36, 75], [76, 55], [72, 146]], scale_xy: 2}
  - {stride: 32, anchors: [[142, 110], [192, 243], [459, 401]], scale_xy: 2}
