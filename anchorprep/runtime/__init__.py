"""Workers, processes, disk and S3."""
