"""Rules that move a script to another back end."""
