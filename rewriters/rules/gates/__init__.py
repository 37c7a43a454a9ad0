"""Rules that use TensorCircuit's own gates."""
