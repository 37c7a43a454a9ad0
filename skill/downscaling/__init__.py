"""Lowers the sizes of scripts that are too large to run as written."""
