"""Four circuit families, each given by the gates of one layer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

# A gate: TensorCircuit's name for it, its qubits, and its angle if it has one.
Gate = tuple[str, tuple[int, ...], Any]
TIME_STEP = 0.1


def hardware_efficient(n: int, p: Any) -> Iterator[Gate]:
    for i in range(n):
        yield "ry", (i,), p(i, 0)
        yield "rz", (i,), p(i, 1)
    for i in range(n - 1):
        yield "cnot", (i, i + 1), None


def ising(n: int, p: Any) -> Iterator[Gate]:
    for i in range(n - 1):
        yield "rzz", (i, i + 1), p(i, 0)
    for i in range(n):
        yield "rx", (i,), p(i, 1)


def su4_brick_wall(n: int, p: Any) -> Iterator[Gate]:
    for i in (*range(0, n - 1, 2), *range(1, n - 1, 2)):
        yield "su4", (i, i + 1), p(i)


def trotter(n: int, p: Any) -> Iterator[Gate]:
    """An XYZ chain in a field, whose couplings in each time step are the parameters."""
    for i in (*range(0, n - 1, 2), *range(1, n - 1, 2)):
        for axis, name in enumerate(("rxx", "ryy", "rzz")):
            yield name, (i, i + 1), 2 * TIME_STEP * p(axis)
    for i in range(n):
        yield "rx", (i,), 2 * TIME_STEP * (1 + i / n) * p(3)


@dataclass(frozen=True)
class Family:
    layer: Callable[[int, Any], Iterator[Gate]]  # given the qubits, and a function that indexes the layer's parameters
    shape: Callable[[int], tuple[int, ...]]  # of one layer's parameters


FAMILIES = {
    "hardware-efficient": Family(hardware_efficient, lambda n: (n, 2)),
    "Ising": Family(ising, lambda n: (n, 2)),
    "SU(4)": Family(su4_brick_wall, lambda n: (n - 1, 15)),
    "Trotter": Family(trotter, lambda n: (4,)),
}
