"""Finds where the time goes."""
