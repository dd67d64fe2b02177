"""Config + boxes → figures, a verdict, gates, and the changes that would help."""
