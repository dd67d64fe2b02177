"""Anchors in the syntax, units and level order of each trainer."""
