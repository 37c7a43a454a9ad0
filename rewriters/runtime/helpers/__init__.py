"""Small helpers that rewritten code calls."""
