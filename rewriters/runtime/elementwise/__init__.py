"""Runs a Python loop over numbers as NumPy operations on whole arrays."""
