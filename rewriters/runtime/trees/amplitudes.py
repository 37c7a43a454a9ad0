"""Many amplitudes of one circuit: its network is read once, and what no bitstring changes is contracted once."""

import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorcircuit as tc

from .contractor import Contractor, described, saved, wants_compiling
from .execute import Values, is_traced
from .file_format import Order
from .simplify import Simplified, simplified

# A batch's largest tensor stays in the processor's cache.
BATCH_ELEMENTS = 2**17
LARGEST_BATCH = 256

Bits = tuple[int, ...]


class _Amplitudes:
    def __init__(self, simple: Simplified, order: Order, raw: list[Any], qubits: int) -> None:
        self.simple, self.order, self.tensors = simple, order, simple.tensors(raw)
        self.varying = range(len(raw) - qubits, len(raw))  # the bitstring's vectors are the newest nodes
        self.vectors = np.eye(len(raw[-1]), dtype=raw[-1].dtype)
        self.held: dict[int, Values] = {}  # by the length of the batch
        self.upcoming: Iterator[Bits | None] = iter(())
        self.ready: dict[Bits, Any] = {}
        self.length = 0

    def __getitem__(self, bits: Bits) -> Any:
        if bits not in self.ready:
            room = min(LARGEST_BATCH, BATCH_ELEMENTS // self.simple.contraction(self.order, self.varying).largest)
            rows = list(dict.fromkeys([bits, *filter(None, itertools.islice(self.upcoming, room if room > 1 else 0))]))
            # A short batch is filled up, since another length would be planned and compiled anew.
            self.length = max(self.length, len(rows))
            filled = rows + (rows[-1:] * (self.length - len(rows)) if len(rows) > 1 else [])
            self.ready = dict(zip(filled, self._computed(filled), strict=True))
        return self.ready[bits]

    def _computed(self, rows: list[Bits]) -> Any:
        batch = len(rows) if len(rows) > 1 else 0
        contraction = self.simple.contraction(self.order, self.varying, batch)
        vectors = dict(zip(self.varying, self.vectors[np.array(rows if batch else rows[0]).T], strict=True))
        if batch not in self.held:
            self.held[batch] = contraction.hold([vectors.get(at, tensor) for at, tensor in enumerate(self.tensors)])
        finish = contraction.compiled if wants_compiling(contraction) else contraction.finish
        return np.asarray(finish(self.held[batch] | vectors)).reshape(-1)


# By circuit: its tensors and open edges when it was last looked at, and its amplitudes if it had a saved tree.
_known: weakref.WeakKeyDictionary[Any, tuple[list[Any], _Amplitudes | None]] = weakref.WeakKeyDictionary()


def _amplitudes_of(circuit: Any) -> _Amplitudes | None:
    is_plain = type(circuit) is tc.Circuit and tc.backend.name in ("numpy", "jax")
    if not (is_plain and saved and isinstance(tc.cons.contractor, Contractor)):
        return None
    # Reading the tensor of a CopyNode would build it.
    parts = [*(vars(node).get("_tensor") for node in circuit._nodes), *circuit._front, tc.backend, tc.dtypestr]
    before, amplitudes = _known.get(circuit, ([], None))
    if len(before) == len(parts) and all(map(operator.is_, before, parts)):
        return amplitudes
    if any(map(is_traced, parts)):
        return None
    network = described(circuit.amplitude_before("0" * circuit._nqubits))
    if network is None or any(map(is_traced, raw := [node.tensor for node in network.nodes])):
        return None
    simple = simplified(network.raw, network.forms)
    order = saved.get(simple.shape)
    _known[circuit] = parts, order and _Amplitudes(simple, order, raw, circuit._nqubits)
    return _known[circuit][1]


def _bits(qubits: int, levels: int, label: Any) -> Bits | None:
    """Return a bitstring's digits, or None for anything unusual, which is left to TensorCircuit."""
    if isinstance(label, str):
        digits = [int(letter) if letter in "0123456789" else -1 for letter in label]
    elif isinstance(label, list | tuple):
        digits = [int(x) if isinstance(x, int | np.integer) else -1 for x in label]
    else:
        digits = np.asarray(label).tolist() if getattr(label, "ndim", 0) == 1 and not is_traced(label) else []
    is_valid = len(digits) == qubits and set(digits) <= set(range(levels))
    return tuple(map(int, digits)) if is_valid else None


def announce(circuit: Any, bitstrings: Iterable[Any]) -> None:
    """Lets the calls of `circuit.amplitude` that follow be computed in batches. A wrong guess costs only time."""
    # Looking ahead would use an iterator up.
    is_stored = isinstance(bitstrings, list | tuple | dict | set) or getattr(bitstrings, "ndim", 0) == 2
    if is_stored and not is_traced(bitstrings) and (amplitudes := _amplitudes_of(circuit)):
        bitstrings = np.asarray(bitstrings) if hasattr(bitstrings, "ndim") else list(bitstrings)
        amplitudes.upcoming = map(functools.partial(_bits, circuit._nqubits, circuit._d), bitstrings)


def sharing_work(usual: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(usual)
    def amplitude(circuit: Any, l: Any) -> Any:  # noqa: E741 (TensorCircuit's name for it)
        if (bits := _bits(circuit._nqubits, circuit._d, l)) and (amplitudes := _amplitudes_of(circuit)):
            return tc.backend.convert_to_tensor(np.array(amplitudes[bits]))
        return usual(circuit, l)

    return amplitude
