"""Every constant of the default fit. docs/anchors.md explains the fit that uses them."""

# A refit must add this much to the figure that judges it. Smaller gains were lost among the seeds in training.
MARGIN = 0.05
# The most recall that any class may lose in a refit
MOST_CLASS_LOSS = 0.02

# YOLO: a level takes boxes of up to this many strides. Finer levels train better until objects outgrow their view.
LEVEL_STRIDES = 10
# YOLO: anchors with a higher shape IoU would split one kind of object. No two of YOLOv3's own overlap more.
NEAR_COPY_IOU = 0.45

# Where a matcher has a threshold, the anchors stay while this share of the boxes meet it. It is autoanchor's test.
MATCHED_OVERALL = 0.98
# YOLOv5 and v7: and while this share of each class does. Their stock anchors give every class of COCO about as much.
MATCHED_IN_EACH_CLASS = 0.9

# Sizes × ratios: the first size, in strides. Smaller anchors leave gaps between cells; larger ones outgrow their view.
FIRST_SIZE_STRIDES = (1, 12)
# Sizes × ratios: neighbouring sizes, and ratios, differ by at least these factors, or they would be copies.
SIZE_GAP, RATIO_GAP = 1.2, 1.5
