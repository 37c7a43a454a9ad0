"""The trial's side of the XLA experiments."""
