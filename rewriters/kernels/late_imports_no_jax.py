"""Import this before TensorCircuit, which then loads JAX, SciPy, SymPy and others only when it uses them."""

from .stand_ins import standing_in

with standing_in():
    import tensorcircuit  # noqa: F401
