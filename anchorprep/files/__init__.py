"""Bytes in and out, on a local disk or on S3."""
