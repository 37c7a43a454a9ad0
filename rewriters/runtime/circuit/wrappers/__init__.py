"""Circuits that prune or reuse work, on any engine."""
