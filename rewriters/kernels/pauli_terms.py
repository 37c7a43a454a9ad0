"""Collects Pauli terms, so that their sum can be measured at once."""

from collections.abc import Sequence
from typing import Any

import tensorcircuit as tc


def is_complex(weight: Any) -> bool:
    return "complex" in str(getattr(weight, "dtype", type(weight)))


class PauliSum:
    """Pauli strings with weights, which add up like their expectations."""

    __array_ufunc__ = None  # so that a NumPy number leaves the arithmetic to this class

    def __init__(self, terms: list[tuple[Any, dict[int, int]]], is_real: bool = False) -> None:
        self.terms, self.is_real = terms, is_real

    def __add__(self, other: Any) -> "PauliSum":
        if not isinstance(other, PauliSum):
            other = PauliSum([(other, {})], True)
        return PauliSum(self.terms + other.terms, self.is_real and other.is_real)

    def __mul__(self, factor: Any) -> "PauliSum":
        return PauliSum([(factor * weight, string) for weight, string in self.terms], self.is_real)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "PauliSum":
        return self * -1

    def __sub__(self, other: Any) -> "PauliSum":
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> "PauliSum":
        return (-self).__add__(other)

    def __truediv__(self, divisor: Any) -> "PauliSum":
        return self.__mul__(1 / divisor)

    @property
    def real(self) -> "PauliSum":
        return PauliSum([(weight.real, string) for weight, string in self.terms], True)

    def table(self, n: int) -> tuple[tuple[tuple[int, ...], ...], tuple[Any, ...]]:
        """The strings on n qubits, with I, X, Y, Z as 0 to 3, and their weights."""
        strings = (tuple(string.get(q, string.get(q - n, 0)) for q in range(n)) for _, string in self.terms)
        return tuple(strings), tuple(weight for weight, _ in self.terms)

    def typed(self, value: Any) -> Any:
        """A complex value, in the type that the sum of the expectations has."""
        is_real = self.is_real and not any(is_complex(weight) for weight, _ in self.terms)
        return tc.backend.real(value) if is_real else value


def pauli(
    x: Sequence[int] | None = (), y: Sequence[int] | None = (), z: Sequence[int] | None = (), ps: Any = None
) -> PauliSum:
    """One Pauli string, given as to expectation_ps."""
    if ps is not None:
        return PauliSum([(1.0, dict(enumerate(map(int, ps))))])
    groups = enumerate((x, y, z), start=1)
    return PauliSum([(1.0, {int(q): code for code, qubits in groups if qubits is not None for q in qubits})])
