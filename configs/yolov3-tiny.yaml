# YOLOv3-tiny, as darknet trains it, with the masks 0,1,2 and 3,4,5.
size: [416, 416]
resize: stretch
matcher: {type: best_shape}
coder: {type: cell}
drop: {max_boxes: 200, min_side: 1, report_only: true}
levels:
  - {stride: 16, anchors: [[10, 14], [23, 27], [37, 58]]}
  - {stride: 32, anchors: [[81, 82], [135, 169], [344, 319]]}
