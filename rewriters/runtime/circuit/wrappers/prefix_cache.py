"""A compiled circuit that goes on from an earlier state, if it starts with the very gates that led there."""

from typing import Any, NamedTuple

import numpy as np
import tensorcircuit as tc

from ...arrays import Array, is_traced, take
from ..gather_pass import current_trace
from ..pure_state import MOST_QUBITS, CompiledCircuit
from ..subtape import circuit_of, excerpt_of
from ..tape import Tape

# Enough for a few evolutions that take turns. The latest state is kept however large it is.
MOST_STATES = 8
MOST_BYTES = 128 << 20


class _Known(NamedTuple):
    history: list[Any]  # the start, then each operation with its numbers
    state: Array


_KNOWN: list[_Known] = []  # the most recently used comes last


def _keep(known: _Known) -> None:
    if not is_traced(known.state):
        _KNOWN[:] = [*(other for other in _KNOWN if other is not known), known][-MOST_STATES:]
        while len(_KNOWN) > 1 and sum(other.state.nbytes for other in _KNOWN) > MOST_BYTES:
            del _KNOWN[0]


def _history(tape: Tape, inputs: Array | None, angles: list[Any], entries: list[Any]) -> list[Any]:
    start = None if inputs is None else np.asarray(inputs, tc.dtypestr).tobytes()
    history: list[Any] = [(tape.qubits, tc.dtypestr, tc.backend.name, start)]
    for op in tape.ops:
        if op.exponential:
            history.append((op, [(angles[slot], generator) for slot, generator in tape.exponents[op.slot]]))
        else:
            history.append((op, angles[op.slot] if op.form else entries[op.slot : op.slot + 4 ** len(op.qubits)]))
    return history


def _shared(ours: list[Any], theirs: list[Any]) -> int:
    if ours[: len(theirs)] == theirs:
        return len(theirs)
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((at for at, (one, other) in pairs if one != other), len(ours))


class CarriedCircuit(CompiledCircuit):
    _most_qubits = MOST_QUBITS
    # Traced numbers cannot be compared, so such a circuit goes on only from its own last state in the same trace.
    _last: tuple[Any, int, Array | None] = (None, 0, None)

    def _sites(self) -> None:
        """An MPS would run all gates again."""

    def _advanced(self, state: Array | None, start: int, stop: int, numbers: tuple[Array, Array]) -> Array:
        tape = self._tape
        if start == stop and state is not None:
            return state
        excerpt = excerpt_of(tape.ops[start:stop], tape.exponents, range(tape.qubits), tape.unitary)
        angles, entries = take(numbers[0], excerpt.angles), take(numbers[1], excerpt.entries)
        inputs = self.inputs if state is None else state
        return circuit_of(excerpt.shape, angles, entries, self._passes, inputs)._state()

    def _resumed(self) -> Array:
        tape, (angles, entries) = self._tape, self._numbers()
        if any(map(is_traced, (angles, entries, self.inputs))):
            _, done, state = self._last if self._last[0] == current_trace() else CarriedCircuit._last
            self._last = current_trace(), len(tape.ops), self._advanced(state, done, len(tape.ops), (angles, entries))
            return self._last[2]
        history = _history(tape, self.inputs, angles.tolist(), entries.tolist())
        shared = [(_shared(history, known.history), known) for known in _KNOWN]
        earlier = [known for count, known in shared if count == len(known.history)]
        done, state = 0, None
        if known := max(earlier, key=lambda known: len(known.history), default=None):
            _keep(known)
            done, state = len(known.history) - 1, known.state
        # Circuits that end differently, as with a change of basis, will part at that place or later again.
        fork = max((count - 1 for count, _ in shared), default=0)
        for stop in [fork, len(tape.ops)] if fork > max(done, len(tape.ops) // 2) else [len(tape.ops)]:
            if stop > done or state is None:
                done, state = stop, self._advanced(state, done, stop, (angles, entries))
                _keep(_Known(history[: stop + 1], state))
        return state

    def _state(self) -> Array:
        return self._remembered("state", self._resumed if self._tape.has_only_gates else self._evolve)
