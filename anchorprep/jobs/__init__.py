"""Each command's wiring."""
