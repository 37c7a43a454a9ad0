"""Makes two runs comparable."""
