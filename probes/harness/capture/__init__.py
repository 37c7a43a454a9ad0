"""Collects the script's results."""
