"""The drop-in for `tc.MPSCircuit`.

As long as no bond can be truncated, the MPS is the exact state, and is computed as that of a plain circuit. From the
first gate that might truncate, the truncating engine runs all gates.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorcircuit as tc

from ..arrays import Array, is_traced
from ..engines.mps import truncating
from ..engines.mps.truncating import Action, Layout
from ..library_versions import mps_normalizing_power
from . import gate_forms, gather_pass, observables, observer
from .recorder import Recorder, add_methods, as_tensor, weighted_sum
from .tape import Tape
from .wrappers.light_cone import ConeCircuit

# An MPS is small at any width, so no state vector of more qubits takes its place.
MOST_QUBITS = 20

_Stock = tc.MPSCircuit
_EXACT_OPTIONS = {"reuse", "nmc", "status", "normalize"}  # of `expectation`; the first three matter only with noise


class _Reached(NamedTuple):
    trace: Any
    stretches: int
    layout: Layout
    tensors: Array


class CompiledMPSCircuit(Recorder, _Stock):  # type: ignore[misc,valid-type]
    _stock = _Stock
    _most_qubits = math.inf
    _network = ("_mps", "_fidelity", "_qir", "_extra_qir")

    def __init__(self, nqubits: int, *args: Any, without: str = "", **options: Any) -> None:
        """Takes the arguments of `tc.MPSCircuit`. `without` names passes to switch off, as in "native memory"."""
        self._start(nqubits, without, args, options)
        if isinstance(self, Recorder):
            self.circuit_param, self.split = {"nqubits": nqubits, "split": self.split}, self.split or {}
            self._ranks = [1] * (nqubits + 1)  # bounds on the Schmidt ranks; cut k lies before qubit k
            self._is_exact = self._has_limits = True
            # Each reading of a truncated state ends a stretch of gates, so that equal stretches share a program.
            self._actions: list[Action] = []
            self._stretches: list[tuple[Tape, tuple[Action, ...]]] = []
            self._reached: _Reached | None = None

    def set_split_rules(self, split: dict[str, Any]) -> None:
        self.split = split
        self._calls.append(("set_split_rules", (split,), {}))  # type: ignore[arg-type]

    def _survives_split(self, first: int, split: Any) -> bool:
        ops = self._tape.ops[first:]
        qubits = sorted({qubit for op in ops for qubit in op.qubits})
        if any(op.controls for op in ops) or len(qubits) > 2:
            return False
        limit: int | None = 0
        if len(qubits) == 2:
            if not isinstance(split, dict) or split.keys() - {"max_singular_values", "max_truncation_err", "relative"}:
                return False
            limit = split.get("max_singular_values")
            if split.get("max_truncation_err") is not None or not isinstance(limit, int | np.integer | None):
                return False
            self._has_limits &= bool(limit and 2 * self._nqubits * limit**2 <= truncating.MOST_ENTRIES)
            self._is_exact &= self._needed_bond(first, qubits) <= (math.inf if limit is None else limit)
        self._actions.append(Action(tuple(qubits), tuple(ops), int(limit or 0)))
        return self._is_exact or (self._has_limits and self._passes.mps and tc.backend.name == "jax")

    def _needed_bond(self, first: int, qubits: list[int]) -> int:
        ops, ranks, count = self._tape.ops[first:], self._ranks, self._tape.qubits
        growth = math.prod(gate_forms.schmidt_rank(op.form) if op.form else 4 for op in ops if op.qubits[1:])
        cuts, before = range(qubits[0] + 1, qubits[1] + 1), ranks[qubits[0] : qubits[1] + 2]
        for cut in cuts:
            ranks[cut] = min(ranks[cut] * min(growth, 4), 1 << min(cut, count - cut))
        if len(cuts) == 1:
            ranks[cuts[0]] = min(ranks[cuts[0]], 2 * before[0], 2 * before[-1])
            return ranks[cuts[0]]
        # TensorCircuit swaps one qubit to the other and back, which can double the rank of a cut on the way.
        return min(2 * max(ranks[qubits[0] : qubits[1] + 2]), 1 << count // 2)

    def _exact(self) -> Any:
        """Return a plain compiled circuit with the same gates."""

        def circuit() -> Any:
            twin = ConeCircuit(self._nqubits)
            twin._tape, twin._passes = self._tape, self._passes
            return twin

        return self._remembered("circuit", circuit)

    def _truncated(self) -> _Reached:
        """Run the stretches that this trace has not seen."""
        if self._tape.ops:
            self._stretches.append((self._tape, tuple(self._actions)))
            self._tape, self._actions = Tape(self._tape.qubits), []
        trace, reached = gather_pass.current_trace(), self._reached
        if reached is None or (reached.trace != trace and is_traced(reached.tensors)):
            reached = _Reached(trace, 0, *truncating.start(self._tape.qubits, tc.dtypestr))
        _, done, layout, tensors = reached
        for tape, actions in self._stretches[done:]:
            layout, run = truncating.program_of(layout, actions, tape.entries.size, tuple(tape.exponents), tc.dtypestr)
            tensors = observer.current.computed(run(tensors, *self._numbers_of(tape)), truncating.NAME)
        self._reached = _Reached(trace, len(self._stretches), layout, tensors)
        return self._reached

    def _may_measure(self, qubits: list[int], options: dict[str, Any], is_pauli: bool = True) -> bool:
        if not qubits or any(x is not None for name, x in options.items() if name not in _EXACT_OPTIONS):
            return False
        if not self._is_exact or self._nqubits <= MOST_QUBITS or (is_pauli and self._exact()._sites()):
            return True
        return self._tape.unitary and self._exact()._cones().width(tuple((q, 0) for q in qubits)) <= MOST_QUBITS

    def _measured(self, qubits: list[int], value: Array | None, options: dict[str, Any]) -> Array | None:
        """Measuring moves the centre of an MPS, and with it the way on which later gates are swapped and truncated."""
        if value is None:
            return None
        ends = tuple((tc.gates.Gate(np.eye(2, dtype=tc.dtypestr)), [x]) for x in {min(qubits), max(qubits)})
        self._calls.append(("expectation", ends, {}))  # type: ignore[arg-type]
        self._actions.append(Action((min(qubits), max(qubits))))
        if not options.get("normalize") or (self._is_exact and self._tape.unitary):
            return value
        squared_norm: Array = self._of_string({})
        return value / squared_norm.real ** mps_normalizing_power()

    def _of_string(self, letters: dict[int, str]) -> Array | None:
        if self._is_exact:
            return self._exact()._of_letters(letters, {})

        def padded() -> Array:
            tensors = self._truncated().tensors
            return tensors if is_traced(tensors) else np.asarray(tensors)

        return self._of_mps(padded, letters)

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        qubits = list(letters)
        return self._measured(qubits, self._of_string(letters), options) if self._may_measure(qubits, options) else None

    def _of_pauli_terms(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        qubits, strings = [qubit for _, own in ops for qubit in own], observables.pauli_terms(ops)
        if not self._may_measure(qubits, options, bool(strings)):
            return None
        if strings:
            value = weighted_sum(strings, self._of_string)
        else:
            value = self._exact()._of_operators(ops, {}) if self._is_exact else None
        return self._measured(qubits, value, options)

    def _of_operators(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        return None

    def _at_final_state(self) -> Any:
        if not self._is_exact:
            _, _, (bonds, centre, _), padded = self._truncated()
            tensors = [x[: bonds[at], :, : bonds[at + 1]] for at, x in enumerate(padded)]
        elif self._nqubits <= MOST_QUBITS:
            return self._exact()
        elif sites := self._exact()._sites():
            tensors, centre = sites.tensors(self._exact()._in_sites(sites)), 0
        else:
            self._hand_over(f"the state of a deep MPS of more than {MOST_QUBITS} qubits is read")
            return self
        # The readers contract all tensors, and so need no canonical form.
        return _Stock(self._nqubits, tensors=list(map(as_tensor, tensors)), center_position=centre)

    def proj_with_mps(self, other: Any, conj: bool = True) -> Array:
        ours, theirs = (x._at_final_state() if isinstance(x, Recorder) else x for x in (self, other))
        if isinstance(ours, _Stock) and isinstance(theirs, _Stock):
            return _Stock.proj_with_mps(ours, theirs, conj)
        if not isinstance(theirs, ConeCircuit | _Stock) or ours._nqubits != theirs._nqubits:
            return _Stock.proj_with_mps(self, other, conj)
        bra = theirs.wavefunction()
        return ((bra.conj() if conj else bra) * ours.wavefunction()).sum()


add_methods(CompiledMPSCircuit, (), ("wavefunction", "state", "amplitude", "get_quvector"))
