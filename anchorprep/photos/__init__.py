"""Find, decode and resize photos. A *photo* is the user's file, and an *image* is what the network sees."""
