"""Train from shards: the data set, its batches, their augmentation, and the way back to a score."""
