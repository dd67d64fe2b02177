"""Detectors as data: the model and its YAML form."""
