"""Format version 1: Parquet shards and their manifest. docs/shards.md specifies it."""
