"""Parquet shards and their manifest. docs/shards.md specifies their format."""
