# YOLOv4-tiny, as darknet trains it. Anchor 0 is in no mask, so the boxes that prefer it get no target.
size: [416, 416]
resize: stretch
matcher: {type: best_shape, also_above: 1}  # no other anchor matches, but boxes share slots
coder: {type: cell}
drop: {max_boxes: 200, min_side: 1, report_only: true}
anchors: [[10, 14], [23, 27], [37, 58], [81, 82], [135, 169], [344, 319]]
levels:
  - {stride: 16, mask: [1, 2, 3], scale_xy: 1.05}
  - {stride: 32, mask: [3, 4, 5], scale_xy: 1.05}
