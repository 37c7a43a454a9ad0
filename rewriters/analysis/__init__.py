"""Analyses source code, and edits nothing."""
