"""`make bench`: anchorprep beside its peers, on inputs that it generates."""
