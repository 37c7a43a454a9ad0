"""What the drop-ins for TensorCircuit's classes share: they record gates on a tape, and an engine runs that later.

What no engine covers, a circuit hands back: it replays its gates in TensorCircuit, and is from then on a plain one.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
import tensorcircuit as tc

from ..arrays import Array, is_traced, library
from ..engines.mps import pauli_expectations
from . import gather_pass, observables, observer
from .gate_forms import ROTATIONS
from .options import Passes
from .tape import GATES, Tape

_TURNS = {name: factors[0][1] for name, factors in ROTATIONS.items() if len(factors) == 1}
_INTEGERS = frozenset([int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])])
_REAL = float | np.floating
_INDEXABLE = list | tuple | range | np.ndarray | jax.Array


class Recorder:
    """Comes before one of TensorCircuit's classes among the bases of a drop-in."""

    _stock: Any  # that class
    _most_qubits: float
    # Whatever reads one of these needs the tensor network.
    _network: tuple[str, ...] = ("_nodes", "_front", "_qir", "_extra_qir", "_start_index", "_measure_counter")
    circuit_param: dict[str, Any]

    def _start(self, nqubits: Any, without: str, args: Sequence[Any], options: dict[str, Any], **starts: int) -> None:
        """Begin a tape, or become a plain circuit. `starts` has the arguments for a start, and their array's rank."""
        passes = Passes(**dict.fromkeys(without.split(), False))
        if reason := self._obstacle(nqubits, args, options, starts):
            observer.current.handed_back(reason)
            self.__class__ = stock = self._stock
            stock.__init__(self, nqubits, *args, **options)
            return
        given = {name: frozen(options.get(name)) for name in starts}
        self.circuit_param = {"nqubits": nqubits, "mps_inputs": None, "split": options.get("split")}
        self.circuit_param |= {"dim": None, **given}
        vars(self).update(given)
        self._nqubits, self.mps_inputs, self.split = nqubits, None, options.get("split")
        self._passes, self._tape = passes, Tape(int(nqubits))
        self._calls: list[tuple[str, tuple[int, ...], dict[str, Any]]] = []
        self._cached: dict[str, tuple[Any, Any]] = {}

    def _obstacle(self, nqubits: Any, args: Sequence[Any], options: dict[str, Any], starts: dict[str, int]) -> str:
        """Say why such a circuit cannot be recorded, if it cannot."""
        given = {name: value for name, value in options.items() if value is not None and name != "split"}
        if tc.backend.name not in ("jax", "numpy"):
            return f"the back end is {tc.backend.name}"
        if any(x is not None for x in args) or given.keys() - starts.keys() or len(given) > 1:
            return "it has qudits, or starts from a tensor network"
        if type(nqubits) not in _INTEGERS or not 2 <= nqubits <= self._most_qubits:
            return f"it has {nqubits} qubits, and not 2 to {self._most_qubits}"
        for name, value in given.items():
            if not (isinstance(value, np.ndarray | jax.Array) and value.size == 2 ** (int(nqubits) * starts[name])):
                return f"its {name} are no array of the usual size"
        return ""

    def _evolve(self) -> Array:
        raise NotImplementedError

    def _apply_channel(self, name: str, index: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _at_final_state(self) -> Any:
        """Return a plain circuit that starts from this one's final state."""
        raise NotImplementedError

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        """Return the expectation of a Pauli string, or None to leave it to TensorCircuit."""
        raise NotImplementedError

    def _of_operators(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        """Return the expectation of a product of matrices, or None to leave it to TensorCircuit."""
        raise NotImplementedError

    @classmethod
    def from_qir(cls, *args: Any, **options: Any) -> Any:
        """TensorCircuit takes over the attributes of what this returns, so that must be a plain circuit."""
        return cls._stock.from_qir(*args, **options)

    def _hand_over(self, reason: str) -> None:
        observer.current.handed_back(reason)
        calls = self._calls
        del self._passes, self._tape, self._calls, self._cached
        self.__class__ = stock = self._stock
        stock.__init__(self, **self.circuit_param)
        for name, qubits, arguments in calls:
            replay(self, name, qubits, arguments)

    def __getattr__(self, name: str) -> Any:
        if name not in self._network:
            raise AttributeError(f"'Circuit' object has no attribute {name!r}")
        self._hand_over(f"{sys._getframe(1).f_code.co_name} needs the tensor network")
        return getattr(self, name)

    def _positions(self, qubits: Sequence[Any]) -> tuple[int, ...] | None:
        return _positions(self._tape.qubits, *qubits) if _INTEGERS.issuperset(map(type, qubits)) else None

    def _survives_split(self, first: int, split: Any) -> bool:
        return self._tape.survives_split(first, split)

    def _record(self, name: str, qubits: tuple[Any, ...], arguments: dict[str, Any]) -> bool:
        positions, tape, angle = self._positions(qubits), self._tape, arguments.get("theta")
        first, split = len(tape.ops), self.split if arguments.get("split") is None else arguments["split"]
        # Recording is most of the time of a small circuit, and most gates are turns by one real angle.
        if isinstance(angle, _REAL) and name in _TURNS and len(arguments) == 1:
            is_covered = positions and tape._add(positions, _TURNS[name], tape.angles.add(np.array(angle)))
        else:
            given = {key: value for key, value in arguments.items() if not _is_idle(key, value)}
            is_covered = positions and tape.record(name, positions, given)
            arguments = {key: frozen(value) for key, value in arguments.items()}
        if not (is_covered and self._survives_split(first, split)):
            return False
        observer.current.recorded(self, name, qubits)
        self._calls.append((name, positions if positions == qubits else tuple(map(int, qubits)), arguments))
        self._cached.clear()
        return True

    def _apply(self, name: str, index: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        count = len(self._calls)
        if index and isinstance(index[0], int):
            is_covered = self._record(name, index, arguments)
        else:
            calls = _each_gate(index, arguments)
            is_covered = calls is not None and all(self._record(name, *call) for call in calls)
        if not is_covered:
            del self._calls[count:]
            is_split = self.split is not None or arguments.get("split") is not None
            self._hand_over(f"split= may truncate {name}" if is_split else f"no engine takes this {name} gate")
            getattr(self, name)(*index, **arguments)

    def _remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        """Keep a result until the next gate, and only within one trace, since a tracer must not leave its own."""
        trace = gather_pass.current_trace()
        if name not in self._cached or self._cached[name][0] != trace:
            self._cached[name] = trace, compute()
        return self._cached[name][1]

    def _numbers(self) -> tuple[Array, Array]:
        return self._numbers_of(self._tape)

    def _numbers_of(self, tape: Tape) -> tuple[Array, Array]:
        """Return a tape's angles and its matrix entries, each as one array."""
        gather = self._passes.gather
        angles = gather_pass.pack(tape.angles.items, tc.dtypestr if tape.angles.is_complex else tc.rdtypestr, gather)
        return angles, gather_pass.pack(tape.entries.items, tc.dtypestr, gather)

    def _state(self) -> Array:
        return self._remembered("state", self._evolve)

    def _of_pauli_terms(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        return weighted_sum(observables.pauli_terms(ops), lambda letters: self._of_letters(letters, options))

    def _of_mps(self, padded: Callable[[], Array], letters: dict[int, str]) -> Array:
        """Return the expectation of a Pauli string in the MPS whose tensors `padded` computes."""
        state = self._remembered("environments", lambda: pauli_expectations.with_environments(padded()))
        string = tuple(sorted(letters.items()))
        return as_tensor(gather_pass.measure(pauli_expectations.expectations, state, string, tc.dtypestr))

    def expectation(self, *ops: Any, **options: Any) -> Array:
        if not isinstance(self, Recorder):  # an argument may have handed the circuit back
            return self.expectation(*ops, **options)
        ops = tuple((operator, [qubits] if isinstance(qubits, int) else list(qubits)) for operator, qubits in ops)
        value = None
        if self._positions([qubit for _, qubits in ops for qubit in qubits]):
            placed = [(operator, self._positions(qubits) or ()) for operator, qubits in ops]
            value = self._of_pauli_terms(placed, options)
            value = self._of_operators(placed, options) if value is None else value
        return self._stock.expectation(self, *ops, **options) if value is None else value

    def expectation_ps(
        self, x: Any = None, y: Any = None, z: Any = None, ps: Any = None, *args: Any, **options: Any
    ) -> Any:
        if not isinstance(self, Recorder):
            return self.expectation_ps(x, y, z, ps, *args, **options)
        given = {"x": x, "y": y, "z": z} if ps is None else tc.quantum.ps2xyz(ps)
        given = {letter: list(qubits) for letter, qubits in given.items() if qubits is not None}
        letters = [letter for letter in given for _ in given[letter]]
        positions = None if args else self._positions([qubit for qubits in given.values() for qubit in qubits])
        value = None if positions is None else self._of_letters(dict(zip(positions, letters, strict=True)), options)
        if value is None:
            return self._stock.expectation_ps(self, *map(given.get, "xyz"), None, *args, **options)
        return value


@functools.lru_cache(maxsize=4096)
def _positions(count: int, *qubits: int) -> tuple[int, ...] | None:
    """Count the qubits from zero. Return None unless they are distinct and in range."""
    found = tuple(int(x) % count for x in qubits if -count <= x < count)
    return found if len(set(found)) == len(qubits) else None


def weighted_sum(terms: Iterable[tuple[complex, Any]], measure: Callable[[Any], Array | None]) -> Array | None:
    """Return None if there are no terms, or if one cannot be measured."""
    total = None
    for weight, letters in terms:
        if (value := measure(letters)) is None:
            return None
        value = value if weight == 1 else weight * value
        total = value if total is None else total + value
    return total


def replay(circuit: Any, name: str, qubits: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
    kraus = [arguments["kraus"]] if "kraus" in arguments else []
    return getattr(circuit, name)(*kraus, *qubits, **{key: x for key, x in arguments.items() if key != "kraus"})


def _is_idle(key: str, value: Any) -> bool:
    return key in ("name", "split") or (key == "dim" and value in (None, 2))


def frozen(value: Any) -> Any:
    """Copy an array, since the script may change it later."""
    if isinstance(value, list):
        return list(map(frozen, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def flat_start(value: Array) -> Array:
    return (value if is_traced(value) else np.asarray(value)).reshape(-1).astype(tc.dtypestr)


def as_tensor(value: Array) -> Array:
    return jax.device_put(value) if tc.backend.name == "jax" and library(value) is np else value


def _each_gate(
    index: tuple[Any, ...], arguments: dict[str, Any]
) -> list[tuple[tuple[Any, ...], dict[str, Any]]] | None:
    """Split a call with sequences of qubits into single gates, each with its item of every sequence argument."""
    if not index or not all(isinstance(qubits, list | tuple | range) for qubits in index):
        return None
    rows = list(zip(*index, strict=False))
    shared = {key: x for key, x in arguments.items() if isinstance(x, _INDEXABLE) and getattr(x, "ndim", None) != 0}
    if any(len(x) < len(rows) for x in shared.values()):
        return None
    # Indexing a JAX array would compile.
    shared = {key: np.asarray(x) if library(x) is not np and not is_traced(x) else x for key, x in shared.items()}
    return [(row, arguments | {key: x[at] for key, x in shared.items()}) for at, row in enumerate(rows)]


def _gate(name: str) -> Callable[..., None]:
    def gate(self: Any, *index: Any, **arguments: Any) -> None:
        # The script may have kept this method from before a hand-over.
        if not isinstance(self, Recorder):
            getattr(self, name)(*index, **arguments)
        else:
            self._apply(name, index, arguments)

    return gate


def _channel(name: str) -> Callable[..., Any]:
    def channel(self: Any, *index: Any, **arguments: Any) -> Any:
        if name.endswith("_kraus") and index:
            arguments["kraus"], index = index[0], index[1:]
        apply = type(self)._apply_channel if isinstance(self, Recorder) else replay
        return apply(self, name, index, arguments)

    return channel


def _reader(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(self._at_final_state(), name)(*args, **options)


def add_methods(owner: Any, channels: Sequence[str], readers: Iterable[str]) -> None:
    """Give a drop-in its gates, its channels, and the methods that depend on the final state alone."""
    for name in GATES:
        for spelling in (name, name.upper(), *(alias for gate, alias in owner.gate_aliases if gate == name)):
            setattr(owner, spelling, _gate(name))
    for name in channels:
        setattr(owner, name, _channel(name))
    if channels:
        owner.apply_general_kraus = owner.general_kraus
    for name in readers:
        setattr(owner, name, _reader(name))
