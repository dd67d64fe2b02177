"""One module for each trainer: read its file, write its file, print its syntax."""
