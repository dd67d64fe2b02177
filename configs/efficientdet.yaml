# EfficientDet-D0, as effdet has it. D1 to D6 differ in `size` alone.
size: [512, 512]
resize: pad
priors: efficientdet
matcher: {type: iou, positive: 0.5, best_slot: first_box}
coder: {type: offsets}
levels:
  - {stride: 8, anchors: [[32, 32], [44.8, 22.4], [22.4, 44.8]], scales_per_octave: 3}
  - {stride: 16, anchors: [[64, 64], [89.6, 44.8], [44.8, 89.6]], scales_per_octave: 3}
  - {stride: 32, anchors: [[128, 128], [179.2, 89.6], [89.6, 179.2]], scales_per_octave: 3}
  - {stride: 64, anchors: [[256, 256], [358.4, 179.2], [179.2, 358.4]], scales_per_octave: 3}
  - {stride: 128, anchors: [[512, 512], [716.8, 358.4], [358.4, 716.8]], scales_per_octave: 3}
