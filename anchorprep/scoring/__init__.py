"""Config + boxes → figures, verdict, gates and the AP ceiling."""
