"""`make bench-training`: what anchors do to the AP of detectors that are fine-tuned on real photos."""
