"""Collects the profile."""
