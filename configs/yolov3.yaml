# YOLOv3, as darknet trains it.
size: [416, 416]
resize: stretch
matcher: {type: best_shape}
coder: {type: cell}
drop: {max_boxes: 200, min_side: 1, report_only: true}
levels:
  - {stride: 8, anchors: [[10, 13], [16, 30], [33, 23]]}
  - {stride: 16, anchors: [[30, 61], [62, 45], [59, 119]]}
  - {stride: 32, anchors: [[116, 90], [156, 198], [373, 326]]}
