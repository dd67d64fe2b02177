# YOLOv2 on Pascal VOC. Darknet gives these anchors in cells: divide by 32.
size: [416, 416]
resize: stretch
matcher: {type: best_shape}
coder: {type: cell}
drop: {max_boxes: 200, min_side: 1, report_only: true}
levels:
  - stride: 32
    anchors: [[42.3072, 55.4064], [102.168, 128.30208], [161.78784, 259.16544], [303.07584, 154.89696], [359.5648, 320.2272]]
