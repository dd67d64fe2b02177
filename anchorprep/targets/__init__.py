"""Priors → matchers → coders → Encoder. Pure NumPy on columns: no files, no loop per box or image."""
