from typing import Any


def overlap(bra: Any, ket: Any) -> Any:
    """The inner product of two states that are given as tensor networks, without either as a vector."""
    return (bra.adjoint() @ ket).eval()[()]
