"""The command line. Each command has a module with its options, its wiring and its text."""
