"""What each command does: wiring and workers. Each job returns the summary that --json prints."""
