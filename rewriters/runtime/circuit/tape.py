"""Records gates as operations that hold no numbers, and keeps their angles and matrices apart."""

import math
import numbers
from typing import Any, NamedTuple

import jax
import numpy as np
import tensorcircuit as tc

from ..arrays import Array, is_traced, untraced
from . import gate_forms
from .gate_forms import FIXED, ROTATIONS, Form

# The most qubits that one matrix acts on, not counting controls.
WIDEST = 4
_SPLIT_OPTIONS = {"max_singular_values", "max_truncation_err", "fixed_choice"}


class Op(NamedTuple):
    """One gate: a form with the angle at `slot`, the exponential numbered `slot`, or the entries from `slot` on."""

    qubits: tuple[int, ...]
    form: Form | None
    slot: int = 0
    exponential: bool = False
    controls: tuple[tuple[int, int], ...] = ()  # qubits, and the values that they must have
    jump: bool = False  # it stands for a channel whose probabilities depend on the state


class Channel(NamedTuple):
    qubits: tuple[int, ...]
    slot: int  # of the entries of its Kraus operators, which follow each other
    operators: int
    weights: list[Array] | None  # the probabilities, where they are given apart from the operators
    draw: Array
    is_pauli: bool  # its operators are the Pauli strings, in their usual order


class Jumps(NamedTuple):
    """The channels whose probabilities depend on the state."""

    entries: Array  # by jump and operator, 4 x 4 indices into the entries; shorter lists are filled with zeros
    counts: Array
    draws: Array


class Structure(NamedTuple):
    """A circuit without its numbers. Engines plan once for each."""

    qubits: int
    ops: tuple[Op, ...]
    exponents: tuple[Any, ...]
    unitary: bool


class Evolution(NamedTuple):
    """What an engine runs. The arrays are flat, and of NumPy unless they are traced."""

    structure: Structure
    angles: Array
    entries: Array
    start: Array | None  # None for all qubits 0
    jumps: Jumps | None = None


class Pool:
    """Collects numbers that will stand in one flat array. A number's index there is its slot."""

    def __init__(self, first: float) -> None:
        self.items: list[Array] = [np.array(first)]
        self.size = 1
        self.is_complex = False

    def add(self, value: Array) -> int:
        self.items.append(value)
        self.is_complex |= _is_complex(value)
        self.size += value.size
        return int(self.size - value.size)


def _is_complex(value: Array) -> bool:
    return bool(value.dtype.kind == "c")


def _numbers(value: Any, size: int) -> Array | None:
    """Return the value as an array, if it is so many numbers."""
    if isinstance(value, tc.gates.Gate):
        value = value.tensor
    if size > 1:
        value = untraced(value)
    is_list = isinstance(value, list | tuple) and all(isinstance(x, numbers.Number) for x in value)
    if not is_traced(value) and (is_list or isinstance(value, numbers.Number | np.ndarray | jax.Array)):
        value = np.array(value)
    is_array = is_traced(value) or isinstance(value, np.ndarray)
    return value if is_array and value.size == size and value.dtype.kind in "biufc" else None


class Tape:
    def __init__(self, qubits: int) -> None:
        self.qubits = qubits
        self.ops: list[Op] = []
        self.angles = Pool(1.0)  # the angle of fixed gates
        self.entries = Pool(0.0)  # fills a matrix that is widened
        # Of each exponential, its terms: the slot of an angle, and the bytes of a 4 x 4 generator.
        self.exponents: list[tuple[tuple[int, bytes], ...]] = []
        self.channels: dict[int, Channel] = {}  # by the position of the operation that stands for each
        self.unitary = True
        self.has_only_gates = True  # no channel and no measurement has acted, also none before this tape
        self._named: dict[Any, tuple[int, int] | None] = {}  # what `_kraus` gave for a channel's arguments

    def record(self, name: str, qubits: tuple[int, ...], arguments: dict[str, Any]) -> bool:
        """Add a gate. Return False if no engine covers it; the tape is then of no further use."""
        if name in FIXED:
            return not arguments and self._add(qubits, FIXED[name])
        if name in ROTATIONS:
            return self._rotation(name, qubits, arguments)
        if name in (*CHANNELS, "mid_measurement"):
            self.has_only_gates = False
            return (self._channel if name in CHANNELS else self._post_selection)(name, qubits, **arguments)
        given = {"unitary" if key in ("hermitian", "hamiltonian") else key: x for key, x in arguments.items()}
        required, optional = _ARGUMENTS.get(name, ({None}, set()))
        return required <= given.keys() <= required | optional and bool(getattr(self, f"_{name}")(qubits, **given))

    def survives_split(self, first: int, split: Any) -> bool:
        """Whether TensorCircuit's `split=` truncates nothing of the gate whose operations start at `first`."""
        ops = self.ops[first:]
        if split is None or any(op.controls for op in ops) or len({qubit for op in ops for qubit in op.qubits}) != 2:
            return True
        if not isinstance(split, dict) or split.keys() - _SPLIT_OPTIONS or split.get("max_truncation_err") is not None:
            return False
        is_usual_cut = split.get("fixed_choice") != 2
        rank = math.prod(
            gate_forms.schmidt_rank(op.form) if op.form and is_usual_cut else 4 for op in ops if op.qubits[1:]
        )
        return split.get("max_singular_values") is None or bool(min(rank, 4) <= split["max_singular_values"])

    def _add(self, qubits: tuple[int, ...], form: Form, slot: int = 0, controls: Any = ()) -> bool:
        self.ops.append(Op(qubits, form, slot, False, tuple(controls)))
        self.unitary &= form.unitary
        return form.parts.shape[-1] == 1 << len(qubits)

    def _turn(self, qubits: tuple[int, ...], form: Form, angle: Any) -> bool:
        if (angle := _numbers(angle, 1)) is None:
            return False
        return self._add(qubits, form.for_complex_angle if _is_complex(angle) else form, self.angles.add(angle))

    def _rotation(self, name: str, qubits: tuple[int, ...], arguments: dict[str, Any]) -> bool:
        factors, default = ROTATIONS[name], gate_forms.DEFAULT_ANGLES.get(name, 0.0)
        known = arguments.keys() <= {argument for argument, _ in factors}
        return known and all(self._turn(qubits, form, arguments.get(argument, default)) for argument, form in factors)

    def _any(self, qubits: tuple[int, ...], unitary: Any, controls: Any = ()) -> bool:
        matrix = _numbers(unitary, 4 ** len(qubits))
        if matrix is None or not qubits or len(qubits) > (WIDEST if self.qubits >= WIDEST else 2):
            return False
        form = None if is_traced(matrix) else gate_forms.of_matrix(matrix.astype(complex).tobytes())
        if form and len(qubits) <= 2:
            return self._add(qubits, form, 0, controls)
        self.ops.append(Op(qubits, None, self.entries.add(matrix), False, tuple(controls)))
        self.unitary &= bool(form and form.unitary)
        return True

    def _exp1(self, qubits: tuple[int, ...], unitary: Any, theta: Any, half: Any = False) -> bool:
        matrix = _numbers(unitary, 4 ** len(qubits))
        if matrix is None or _numbers(theta, 1) is None:
            return False
        if is_traced(matrix) or len(qubits) > 2:
            return self._any(qubits, tc.gates.exp1(unitary=matrix, theta=theta, half=half))
        form = gate_forms.of_matrix(matrix.astype(complex).tobytes(), 0.5 if half is True else 1.0)
        return self._turn(qubits, form, theta)

    def _exp(self, qubits: tuple[int, ...], unitary: Any, theta: Any) -> bool:
        matrix, side = _numbers(unitary, 4 ** len(qubits)), 1 << len(qubits)
        if matrix is None or matrix.shape != (side, side) or _numbers(theta, 1) is None:
            return False
        if is_traced(matrix) or len(qubits) > 2:
            return self._any(qubits, tc.gates.exp(unitary=matrix, theta=theta))
        self.unitary &= gate_forms.is_close(matrix, matrix.conj().T)
        return self._exponential(qubits, [np.kron(matrix, np.eye(4 // side)).astype(complex).tobytes()], theta)

    def _su4(self, qubits: tuple[int, ...], theta: Any) -> bool:
        return len(qubits) == 2 and self._exponential(qubits, _SU4, theta)

    def _exponential(self, qubits: tuple[int, ...], generators: list[bytes], theta: Any) -> bool:
        if (angles := _numbers(theta, len(generators))) is None:
            return False
        self.ops.append(Op(qubits, None, len(self.exponents), True))
        self.exponents.append(tuple(enumerate(generators, start=self.angles.add(angles))))
        self.unitary &= not _is_complex(angles)
        return True

    def _kraus(self, operators: Any, qubits: int) -> tuple[int, int] | None:
        """Add Kraus operators to the entries, and return their slot and their number."""
        matrices = [_numbers(x, 4**qubits) for x in operators] if isinstance(operators, list | tuple) else []
        if not matrices or any(matrix is None for matrix in matrices):
            return None
        return min(map(self.entries.add, matrices)), len(matrices)

    def _channel(self, name: str, qubits: tuple[int, ...], status: Any, **given: Any) -> bool:
        draw, weights, found = _numbers(status, 1), None, None
        if len(qubits) > 2 or draw is None or draw.dtype.kind != "f":
            return False
        if name in tc.channels.channels:
            is_constant = all(isinstance(x, numbers.Number) for x in given.values())
            key = (name, len(qubits), *given.items()) if is_constant else object()
            if key not in self._named:
                self._named[key] = self._kraus(getattr(tc.channels, f"{name}channel")(**given), len(qubits))
            found = self._named[key]
        elif given.keys() <= {"kraus", "prob" if name in MIXTURES else "kraus"}:
            found = self._kraus(given["kraus"], len(qubits))
        if found and (prob := given.get("prob")) is not None:
            weights = [_numbers(x, 1) for x in prob] if isinstance(prob, list | tuple) else [_numbers(prob, found[1])]
            if any(x is None or _is_complex(x) for x in weights) or len(prob) != found[1]:
                return False
        if found:
            self.channels[len(self.ops)] = Channel(qubits, *found, weights, draw, name in PAULI_CHANNELS)
            self.ops.append(Op(qubits, gate_forms.IDENTITIES[len(qubits)], jump=name not in MIXTURES))
            self.unitary = False
        return bool(found)

    def _post_selection(self, name: str, qubits: tuple[int, ...], keep: Any) -> bool:
        return _integer(keep) in (0, 1) and self._any(qubits, gate_forms.HIGH if keep else gate_forms.LOW)

    def _multicontrol(self, qubits: tuple[int, ...], unitary: Any, ctrl: Any = 1) -> bool:
        values = [ctrl] if isinstance(ctrl, int) else ctrl
        if not (isinstance(values, list | tuple) and values and all(x in (0, 1) for x in map(_integer, values))):
            return False
        return self._any(qubits[len(values) :], unitary, zip(qubits, map(int, values), strict=False))

    def _toffoli(self, qubits: tuple[int, ...]) -> bool:
        return self._multicontrol(qubits, gate_forms.X, [1, 1])

    def _fredkin(self, qubits: tuple[int, ...]) -> bool:
        return self._multicontrol(qubits, FIXED["swap"].parts[0], [1])

    def _cmz(self, qubits: tuple[int, ...]) -> bool:
        return self._multicontrol(qubits, gate_forms.Z, [1] * (len(qubits) - 1))

    def _rzm(self, qubits: tuple[int, ...], theta: Any) -> bool:
        parity = [Op((qubit, qubits[-1]), FIXED["cnot"]) for qubit in qubits[:-1]]
        self.ops += parity
        turned = self._rotation("rz", qubits[-1:], {"theta": theta})
        self.ops += parity
        return turned and len(qubits) > 1


def _integer(value: Any) -> int | None:
    return int(value) if isinstance(value, numbers.Integral) else None


_SU4 = [generator.tobytes() for generator in gate_forms.SU4]
# The other gates that are covered, with their required and their optional arguments.
_ARGUMENTS: dict[str, tuple[set[Any], set[str]]] = {
    "any": ({"unitary"}, set()),
    "exp1": ({"unitary", "theta"}, {"half"}),
    "exp": ({"unitary", "theta"}, set()),
    "su4": ({"theta"}, set()),
    "multicontrol": ({"unitary"}, {"ctrl"}),
    "toffoli": (set(), set()),
    "fredkin": (set(), set()),
    "cmz": (set(), set()),
    "rzm": ({"theta"}, set()),
}
GATES = (*FIXED, *ROTATIONS, *_ARGUMENTS)
PAULI_CHANNELS = ("depolarizing", "generaldepolarizing", "isotropicdepolarizing")
# The channels whose probabilities TensorCircuit takes as fixed.
MIXTURES = (*PAULI_CHANNELS, "unitary_kraus")
CHANNELS = (*tc.channels.channels, "unitary_kraus", "general_kraus")
