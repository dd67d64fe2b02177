"""Shapes → anchors. Pure NumPy: no files, no printing."""
