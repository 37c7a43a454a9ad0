"""Finds contraction trees for a script."""
