# YOLOv4, as darknet trains it.
size: [608, 608]
resize: stretch
matcher: {type: best_shape, also_above: 0.213}
coder: {type: cell}
drop: {max_boxes: 200, min_side: 1, report_only: true}
levels:
  - {stride: 8, anchors: [[12, 16], [19, 36], [40, 28]], scale_xy: 1.2}
  - {stride: 16, anchors: [[36, 75], [76, 55], [72, 146]], scale_xy: 1.1}
  - {stride: 32, anchors: [[142, 110], [192, 243], [459, 401]], scale_xy: 1.05}
