"""`make bench-training`: what anchors do to the AP of small detectors that are trained on real photos."""
