"""Trials in child processes: observing, timing and comparing."""
