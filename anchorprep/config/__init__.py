"""Detectors as data: the model, its rules, and its YAML form."""
