"""Config + boxes → a better config."""
