"""Collects Pauli terms, so that their sum can be measured at once.

That assumes a plain circuit of qubits. `measured` checks it, and else measures each term as the script did.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorcircuit as tc

from ..circuit.unitarity import has_only_unitary_gates
from ..library_versions import has_pauli_products

# A script whose terms each contract the circuit may not have room for the state of more qubits.
MOST_QUBITS_WITHOUT_REUSE = 26


class Term(NamedTuple):
    weight: Any
    letters: tuple[tuple[int, int], ...]  # qubits, with X, Y and Z as 1 to 3
    options: dict[str, Any] | None  # of its call of expectation_ps; None for a constant


def is_complex(weight: Any) -> bool:
    return "complex" in str(getattr(weight, "dtype", type(weight)))


class PauliSum:
    """Pauli strings with weights, which add up like their expectations."""

    __array_ufunc__ = None  # so that a NumPy number leaves the arithmetic to this class

    def __init__(self, terms: list[Term], is_real: bool = False) -> None:
        self.terms, self.is_real = terms, is_real

    def __add__(self, other: Any) -> "PauliSum":
        if not isinstance(other, PauliSum):
            other = PauliSum([Term(other, (), None)], True)
        return PauliSum(self.terms + other.terms, self.is_real and other.is_real)

    def __mul__(self, factor: Any) -> "PauliSum":
        return PauliSum([term._replace(weight=factor * term.weight) for term in self.terms], self.is_real)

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
        return PauliSum([term._replace(weight=term.weight.real) for term in self.terms], True)

    def table(self, n: int) -> tuple[tuple[tuple[int, ...], ...], tuple[Any, ...]]:
        """Return the strings on n qubits, with I, X, Y and Z as 0 to 3, and their weights."""
        placed = ({qubit % n: letter for qubit, letter in term.letters} for term in self.terms)
        return tuple(tuple(x.get(q, 0) for q in range(n)) for x in placed), tuple(term.weight for term in self.terms)

    def typed(self, value: Any) -> Any:
        """Give a complex value the type that the sum of the expectations has."""
        is_real = self.is_real and not any(is_complex(term.weight) for term in self.terms)
        return tc.backend.real(value) if is_real else value


def pauli(
    x: Sequence[int] | None = (),
    y: Sequence[int] | None = (),
    z: Sequence[int] | None = (),
    ps: Any = None,
    **options: Any,
) -> PauliSum:
    """Return one Pauli string, given as to expectation_ps."""
    if ps is not None:
        letters = tuple((qubit, int(letter)) for qubit, letter in enumerate(ps) if letter)
    else:
        groups = enumerate((x, y, z), start=1)
        letters = tuple((int(q), letter) for letter, qubits in groups if qubits is not None for q in qubits)
    return PauliSum([Term(1.0, letters, options)])


def _term_by_term(circuit: Any, hamiltonian: PauliSum) -> Any:
    total = 0.0
    for weight, letters, options in hamiltonian.terms:
        if options is None:
            total = total + weight
            continue
        operators = [(getattr(tc.gates, "ixyz"[letter])(), [qubit]) for qubit, letter in letters]
        value = circuit.expectation(*operators, **options)
        total = total + weight * (tc.backend.real(value) if hamiltonian.is_real else value)
    return total


def _is_one_operator(circuit: Any, hamiltonian: PauliSum, needs_state: bool) -> bool:
    if type(circuit) is not tc.Circuit or circuit._d != 2 or len(circuit._front) != circuit._nqubits:
        return False
    n, calls = circuit._nqubits, [term.options for term in hamiltonian.terms if term.options is not None]
    # TensorCircuit has its own errors for these.
    if any(len({q % n for q, _ in x.letters if -n <= q < n}) < len(x.letters) for x in hamiltonian.terms):
        return False
    has_cones = any(options.get("enable_lightcone") for options in calls)
    is_state_kept = not has_cones and all(options.get("reuse", True) for options in calls)
    if needs_state and not is_state_kept and n > MOST_QUBITS_WITHOUT_REUSE:
        return False
    return n > 1 and (not has_cones or has_only_unitary_gates(circuit))


def measured(circuit: Any, hamiltonian: Any, at_once: Callable[[Any, PauliSum], Any], needs_state: bool = True) -> Any:
    """Return the expectation of a PauliSum. A sum without any term has stayed a number."""
    if not isinstance(hamiltonian, PauliSum):
        return hamiltonian
    if not _is_one_operator(circuit, hamiltonian, needs_state) or (needs_state and not has_pauli_products()):
        return _term_by_term(circuit, hamiltonian)
    return hamiltonian.typed(at_once(circuit, hamiltonian))
