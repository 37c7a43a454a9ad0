"""Experiments with the XLA compiler."""
