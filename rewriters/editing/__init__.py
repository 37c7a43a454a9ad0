"""Edits source text."""
