"""What a detector is: its config, its layouts of anchors, their rules, and where an image lands in its input."""
