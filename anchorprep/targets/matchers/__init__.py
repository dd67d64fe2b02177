"""The rules that give boxes their slots."""
