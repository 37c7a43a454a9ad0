"""Keeps a trial from changing the machine."""
