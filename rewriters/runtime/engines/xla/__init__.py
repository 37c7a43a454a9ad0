"""The engine that runs a tape as JAX operations, on any device."""
