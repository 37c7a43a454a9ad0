"""Rules that batch loops or move work out of them."""
