"""A drop-in for `tc.Circuit` that records its gates, and compiles them when a result is asked for.

What it does not cover, it hands over: it replays its gates in TensorCircuit, and is from then on a
plain `tc.Circuit`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import tensorcircuit as tc

from . import channels, gather, observables
from .arrays import Array, is_traced, library
from .evolution import final_state
from .gate_forms import ROTATIONS
from .passes import Passes
from .tape import CHANNELS, GATES, Tape

# The state is dense, which TensorCircuit's need not be.
MOST_QUBITS = 26

_Stock = tc.Circuit
# Whatever reads one of these needs the tensor network.
_NETWORK = ("_nodes", "_front", "_qir", "_extra_qir", "_start_index", "_measure_counter")
# These depend on the final state alone.
READERS = ("measure", "measure_jit", "perfect_sampling", "sample", "quvector", "get_quvector")
_SHAPES = {"default": (-1,), "ket": (-1, 1), "bra": (1, -1)}
_TURNS = {name: factors[0][1] for name, factors in ROTATIONS.items() if len(factors) == 1}
_INTEGERS = frozenset([int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])])
_REAL = float | np.floating
_INDEXABLE = list | tuple | range | np.ndarray | jax.Array


class CompiledCircuit(_Stock):  # type: ignore[misc,valid-type]
    _most_qubits: float = MOST_QUBITS

    def __init__(self, nqubits: int, inputs: Any = None, *args: Any, without: str = "", **options: Any) -> None:
        """`without` names passes to switch off, as in "reroll memory"; see passes.py."""
        passes = Passes(**dict.fromkeys(without.split(), False))
        is_plain = all(option is None for option in (*args, *options.values())) and tc.backend.name in ("jax", "numpy")
        fits = type(nqubits) in _INTEGERS and 2 <= nqubits <= self._most_qubits
        is_state = inputs is None or (fits and isinstance(inputs, np.ndarray | jax.Array) and inputs.size == 2**nqubits)
        if not (is_plain and fits and is_state):
            self.__class__ = _Stock
            _Stock.__init__(self, nqubits, inputs, *args, **options)
            return
        self._nqubits, self.inputs, self.mps_inputs, self.split = nqubits, _frozen(inputs), None, None
        self.circuit_param = {"nqubits": nqubits, "inputs": self.inputs}
        self.circuit_param |= dict.fromkeys(["mps_inputs", "tensors", "split", "dim"])
        self._passes, self._tape = passes, Tape(int(nqubits))
        self._calls: list[tuple[str, tuple[int, ...], dict[str, Any]]] = []
        self._cached: dict[str, tuple[Any, Any]] = {}

    def _hand_over(self) -> None:
        calls = self._calls
        del self._passes, self._tape, self._calls, self._cached
        self.__class__ = _Stock
        _Stock.__init__(self, **self.circuit_param)
        for name, qubits, arguments in calls:
            _replay(self, name, qubits, arguments)

    def __getattr__(self, name: str) -> Any:
        if name not in _NETWORK:
            raise AttributeError(f"'Circuit' object has no attribute {name!r}")
        self._hand_over()
        return getattr(self, name)

    def _positions(self, qubits: Sequence[Any]) -> tuple[int, ...] | None:
        return _positions(self._tape.qubits, *qubits) if _INTEGERS.issuperset(map(type, qubits)) else None

    def _record(self, name: str, qubits: tuple[Any, ...], arguments: dict[str, Any]) -> bool:
        positions, tape, angle = self._positions(qubits), self._tape, arguments.get("theta")
        # Recording is most of the time of a small circuit, and most gates are turns by one real angle.
        if isinstance(angle, _REAL) and name in _TURNS and len(arguments) == 1:
            is_covered = positions and tape._add(positions, _TURNS[name], tape.angles.add(np.array(angle)))
        else:
            given = {key: value for key, value in arguments.items() if not _is_idle(key, value)}
            is_covered = positions and tape.record(name, positions, given)
            arguments = {key: _frozen(value) for key, value in arguments.items()}
        if not is_covered:
            return False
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
            self._hand_over()
            getattr(self, name)(*index, **arguments)

    def _apply_channel(self, name: str, index: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
        """The random number is drawn here, so that a replay finds it among the arguments."""
        if arguments.get("status") is None:
            arguments["status"] = tc.backend.implicit_randu()[0]
        before = self._at_final_state() if name == "general_kraus" else None
        if not self._record(name, index, arguments):
            self._hand_over()
            return _replay(self, name, index, arguments)
        if before is not None:  # only for the pick, which a jit drops unless the script reads it
            return _replay(before, name, index, arguments)
        return as_tensor(channels.last_pick(self._tape, tc.dtypestr)) if name == "unitary_kraus" else None

    def cond_measurement(self, *args: Any, **options: Any) -> Any:
        """Each outcome that is read would be a loop of its own."""
        self._hand_over()
        return self.cond_measurement(*args, **options)

    cond_measure = cond_measurement

    def _remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        """Until the next gate, and within one trace: a tracer must not leave its own."""
        trace = gather.current_trace()
        if name not in self._cached or self._cached[name][0] != trace:
            self._cached[name] = trace, compute()
        return self._cached[name][1]

    def _evolve(self) -> Array:
        start = self.inputs if self.inputs is None or is_traced(self.inputs) else np.asarray(self.inputs)
        start = None if start is None else start.reshape(-1).astype(tc.dtypestr)
        return final_state(self._tape, start, tc.dtypestr, self._passes, tc.backend.name == "jax")

    def _parts(self) -> Array:
        return self._remembered("parts", self._evolve)

    def _at_final_state(self) -> Any:
        return self._remembered("circuit", lambda: _Stock(self._nqubits, inputs=self.wavefunction()))

    def wavefunction(self, form: str = "default") -> Array:
        return as_tensor(as_state(self._parts()).reshape(_SHAPES[form]))

    state = wavefunction

    def probability(self) -> Array:
        return as_tensor((self._parts().reshape(2, -1) ** 2).sum(axis=0))

    def amplitude(self, l: Any) -> Array:  # noqa: E741  (TensorCircuit's name for it)
        if isinstance(l, str) and len(l) == self._nqubits and set(l) <= {"0", "1"}:
            return as_tensor(as_state(self._parts().reshape(2, -1)[:, int(l, 2)]).reshape(()))
        return self._at_final_state().amplitude(l)

    def _measures_state(self, options: dict[str, Any]) -> bool:
        """A light cone drops gates as if they were unitary, and noise needs the gates themselves."""
        return options.get("noise_conf") is None and (self._tape.unitary or not options.get("enable_lightcone"))

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        if not (self._passes.observables and self._measures_state(options)):
            return None
        string = observables.string_of(letters, self._tape.qubits)
        return as_tensor(gather.measure(observables.expectations, self._parts(), string, tc.dtypestr))

    def _of_operators(self, ops: Sequence[tuple[Any, tuple[int, ...]]], options: dict[str, Any]) -> Array | None:
        if not self._measures_state(options):
            return None
        matrices = [(x.tensor if isinstance(x, tc.gates.Gate) else x, qubits) for x, qubits in ops]
        if library(self._parts()) is np and all(_is_known(matrix, len(qubits)) for matrix, qubits in matrices):
            return as_tensor(observables.of_matrices(as_state(self._parts()), matrices))
        return self._at_final_state().expectation(*ops)

    def _pauli(self, factors: Sequence[tuple[str | None, Any]], options: dict[str, Any]) -> Array | None:
        letters = [letter for letter, _ in factors if letter]
        positions = self._positions([qubit for _, qubit in factors])
        if positions is None or len(letters) < len(factors):
            return None
        return self._of_letters(dict(zip(positions, letters, strict=True)), options)

    def expectation(self, *ops: Any, **options: Any) -> Array:
        ops = tuple((operator, [qubits] if isinstance(qubits, int) else list(qubits)) for operator, qubits in ops)
        value = self._pauli([_as_pauli(*op) for op in ops], options)
        if value is None and self._positions([qubit for _, qubits in ops for qubit in qubits]):
            value = self._of_operators([(operator, self._positions(qubits) or ()) for operator, qubits in ops], options)
        return _Stock.expectation(self, *ops, **options) if value is None else value

    def expectation_ps(
        self, x: Any = None, y: Any = None, z: Any = None, ps: Any = None, *args: Any, **options: Any
    ) -> Any:
        given = {"x": x, "y": y, "z": z} if ps is None else tc.quantum.ps2xyz(ps)
        given = {letter: list(qubits) for letter, qubits in given.items() if qubits is not None}
        value = None if args else self._pauli([(letter, q) for letter in given for q in given[letter]], options)
        if value is None:
            return _Stock.expectation_ps(self, given.get("x"), given.get("y"), given.get("z"), None, *args, **options)
        return value

    def append(self, c: Any, indices: Sequence[int] | None = None) -> Any:
        fits = type(c) is type(self) and (indices is not None or c._nqubits == self._nqubits)
        # TensorCircuit leaves out the named channels of both circuits here, and in a copy.
        if not fits or self._tape.channels or c._tape.channels:
            self._hand_over()
            return self.append(c, indices)
        for name, qubits, arguments in list(c._calls):
            getattr(self, name)(*(qubits if indices is None else [int(indices[q]) for q in qubits]), **arguments)
        return self

    def copy(self) -> Any:
        twin = type(self)(self._nqubits, self.inputs)
        twin._passes = self._passes
        return twin.append(self)


@functools.lru_cache(maxsize=4096)
def _positions(count: int, *qubits: int) -> tuple[int, ...] | None:
    """Counted from zero, if they are distinct qubits of so many."""
    found = tuple(int(x) % count for x in qubits if -count <= x < count)
    return found if len(set(found)) == len(qubits) else None


def _replay(circuit: Any, name: str, qubits: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
    kraus = [arguments["kraus"]] if "kraus" in arguments else []
    return getattr(circuit, name)(*kraus, *qubits, **{key: x for key, x in arguments.items() if key != "kraus"})


def _is_idle(key: str, value: Any) -> bool:
    return key == "name" or (key == "split" and value is None) or (key == "dim" and value in (None, 2))


def _frozen(value: Any) -> Any:
    """The script may change its array after the gate."""
    return value.copy() if isinstance(value, np.ndarray | list) else value


def as_tensor(value: Array) -> Array:
    return jax.device_put(value) if tc.backend.name == "jax" and library(value) is np else value


def as_state(parts: Array) -> Array:
    real, imaginary = parts.reshape(2, -1)
    return real + 1j * imaginary if library(real) is np else jax.lax.complex(real, imaginary)


def _is_known(matrix: Any, qubits: int) -> bool:
    return isinstance(matrix, np.ndarray | jax.Array) and not is_traced(matrix) and matrix.size == 4**qubits


def _as_pauli(operator: Any, qubits: list[Any]) -> tuple[str | None, Any]:
    """The letter and the qubit of `(tc.gates.z(), [i])`."""
    if not (isinstance(operator, tc.gates.Gate) and operator.name in ("x", "y", "z") and len(qubits) == 1):
        return None, None
    return operator.name, qubits[0]


def _each_gate(
    index: tuple[Any, ...], arguments: dict[str, Any]
) -> list[tuple[tuple[Any, ...], dict[str, Any]]] | None:
    """One call with sequences of qubits is a gate for each, with its share of every argument that is a sequence."""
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
        if not isinstance(self, CompiledCircuit):
            getattr(self, name)(*index, **arguments)
        else:
            self._apply(name, index, arguments)

    return gate


def _channel(name: str) -> Callable[..., Any]:
    def channel(self: Any, *index: Any, **arguments: Any) -> Any:
        if name.endswith("_kraus") and index:
            arguments["kraus"], index = index[0], index[1:]
        apply = CompiledCircuit._apply_channel if isinstance(self, CompiledCircuit) else _replay
        return apply(self, name, index, arguments)

    return channel


def _reader(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(self._at_final_state(), name)(*args, **options)


for _name in GATES:
    for _spelling in (_name, _name.upper(), *(alias for gate, alias in _Stock.gate_aliases if gate == _name)):
        setattr(CompiledCircuit, _spelling, _gate(_name))
for _name in CHANNELS:
    setattr(CompiledCircuit, _name, _channel(_name))
CompiledCircuit.apply_general_kraus = CompiledCircuit.general_kraus
for _name in READERS:
    setattr(CompiledCircuit, _name, _reader(_name))
