# YOLOv2 on COCO. Darknet gives these anchors in cells: divide by 32.
size: [416, 416]
resize: stretch
matcher: {type: best_shape}
coder: {type: cell}
drop: {max_boxes: 200, min_side: 1, report_only: true}
levels:
  - stride: 32
    anchors: [[18.32736, 21.67632], [59.98272, 66.00096], [106.82976, 175.17888], [252.25024, 112.88896], [312.65664, 293.38496]]
