"""Import this before TensorCircuit, which then loads SciPy, SymPy and others only when it uses them."""

from .stand_ins import standing_in

with standing_in():
    from tensorcircuit.backends import get_backend

    get_backend("jax")  # loads it, and does not select it
