"""Rules that change what is compiled, and how often."""
