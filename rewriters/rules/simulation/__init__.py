"""Rules that simulate in another way."""
