"""One module for each way of laying anchors over an input."""
