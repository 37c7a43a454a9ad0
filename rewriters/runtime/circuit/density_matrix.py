"""The drop-in for `tc.DMCircuit`. Its density matrix is the state of a circuit on twice as many qubits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorcircuit as tc

from ..arrays import Array, take
from ..engines.choice import engine_for
from ..library_versions import parity
from . import gather_pass, observables, observer
from .doubling import doubled
from .pure_state import MOST_QUBITS
from .recorder import Recorder, add_methods, as_tensor, flat_start, frozen, replay
from .tape import Tape

_Stock = tc.DMCircuit


def _traces(matrix: Array, strings: Sequence[observables.String]) -> Array:
    """Return the trace of each string times a flat density matrix, of which it reads one entry in each column."""
    columns = np.arange(1 << (matrix.size.bit_length() // 2), dtype="int32")
    flips, signs = np.array(strings, "int32").T[:, :, None]
    weights = np.where(parity(columns & signs), -1, 1).astype("int8")
    phases = np.array([(-1j) ** string.y_count for string in strings], matrix.dtype)
    return (take(matrix, (columns ^ flips) * len(columns) + columns) * weights).sum(axis=1) * phases


class CompiledDMCircuit(Recorder, _Stock):  # type: ignore[misc,valid-type]
    _stock = _Stock
    _most_qubits = MOST_QUBITS // 2

    def __init__(self, nqubits: int, *args: Any, without: str = "", **options: Any) -> None:
        """Takes the arguments of `tc.DMCircuit`. `without` names passes to switch off, as in "native memory"."""
        self._start(nqubits, without, args, options, inputs=1, dminputs=2)

    def _apply_channel(self, name: str, index: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        """All Kraus operators act at once, so no random number is drawn, and `status` means nothing."""
        if not (index and isinstance(index[0], int) and self._record(name, index, arguments | {"status": 0.0})):
            self._hand_over(f"no engine takes this {name} channel")
            replay(self, name, index, arguments)

    def _evolve(self) -> Array:
        state = None if self.dminputs is None else flat_start(self.dminputs)
        if self.inputs is not None:
            ket = flat_start(self.inputs)
            state = (ket[:, None] * ket.conj()).ravel()
        with_jax = tc.backend.name == "jax"
        engine = engine_for(Tape(2 * self._tape.qubits), tc.dtypestr, self._passes, with_jax)
        if self._tape.ops or state is None:
            state = engine.final_state(doubled(self._tape, *self._numbers(), state), self._passes, with_jax)
        return observer.current.computed(state, engine.NAME)

    def _at_final_state(self) -> Any:
        return self._remembered("circuit", lambda: _Stock(self._nqubits, dminputs=self.densitymatrix()))

    def densitymatrix(self, check: bool = False, reuse: bool = True) -> Array:
        matrix = as_tensor(frozen(self._state()).reshape(1 << self._tape.qubits, -1))
        if check:
            self.check_density_matrix(matrix)
        return matrix

    state = densitymatrix

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        if not self._passes.observables or options.get("noise_conf") is not None:
            return None
        string = observables.string_of(letters, self._tape.qubits)
        return as_tensor(gather_pass.measure(_traces, self._state(), string, tc.dtypestr))

    def _of_operators(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        return self._at_final_state().expectation(*ops) if options.get("noise_conf") is None else None


_READERS = ("measure", "measure_jit", "perfect_sampling", "sample", "amplitude", "get_dm_as_quoperator")
add_methods(CompiledDMCircuit, (*tc.channels.channels, "general_kraus"), _READERS)
