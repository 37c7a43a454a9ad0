"""The drop-in for `tc.MPSCircuit`.

As long as no bond can be truncated, the MPS is the exact state, and is computed as that of a plain circuit: as a state
vector, or by light cones if it is wide. A gate that might truncate hands the circuit back to TensorCircuit.
"""

import math
from typing import Any

import numpy as np
import tensorcircuit as tc

from ..arrays import Array
from . import gate_forms, observables
from .recorder import Recorder, add_methods
from .wrappers.light_cone import ConeCircuit

# An MPS is small at any width, so no state vector of more qubits takes its place.
MOST_QUBITS = 20

_Stock = tc.MPSCircuit
_EXACT_OPTIONS = {"reuse", "nmc", "status"}  # of `expectation`; these change nothing without noise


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

    def set_split_rules(self, split: dict[str, Any]) -> None:
        self.split = split
        self._calls.append(("set_split_rules", (split,), {}))  # type: ignore[arg-type]

    def _survives_split(self, first: int, split: Any) -> bool:
        ops, ranks, count = self._tape.ops[first:], self._ranks, self._tape.qubits
        qubits = sorted({qubit for op in ops for qubit in op.qubits})
        if any(op.controls for op in ops) or len(qubits) > 2:
            return False
        if len(qubits) < 2:
            return True
        if not isinstance(split, dict) or split.keys() - {"max_singular_values", "max_truncation_err", "relative"}:
            return False
        growth = math.prod(gate_forms.schmidt_rank(op.form) if op.form else 4 for op in ops if op.qubits[1:])
        cuts, before = range(qubits[0] + 1, qubits[1] + 1), ranks[qubits[0] : qubits[1] + 2]
        for cut in cuts:
            ranks[cut] = min(ranks[cut] * min(growth, 4), 1 << min(cut, count - cut))
        if len(cuts) == 1:
            needed = ranks[cuts[0]] = min(ranks[cuts[0]], 2 * before[0], 2 * before[-1])
        else:  # TensorCircuit swaps one qubit to the other and back, which can double the rank of a cut on the way
            needed = min(2 * max(ranks[qubits[0] : qubits[1] + 2]), 1 << count // 2)
        return split.get("max_truncation_err") is None and needed <= (split.get("max_singular_values") or math.inf)

    def _exact(self) -> Any:
        """Return a plain compiled circuit with the same gates."""

        def circuit() -> Any:
            twin = ConeCircuit(self._nqubits)
            twin._tape, twin._passes = self._tape, self._passes
            return twin

        return self._remembered("circuit", circuit)

    def _may_measure(self, qubits: list[int], options: dict[str, Any]) -> bool:
        if not qubits or any(x is not None for name, x in options.items() if name not in _EXACT_OPTIONS):
            return False
        has_cone = self._tape.unitary and self._exact()._cones().width(tuple((q, 0) for q in qubits)) <= MOST_QUBITS
        if self._nqubits > MOST_QUBITS and not has_cone:
            return False
        # Measuring moves the centre of an MPS, and with it the way on which later gates are swapped and truncated.
        ends = tuple((tc.gates.Gate(np.eye(2, dtype=tc.dtypestr)), [x]) for x in {min(qubits), max(qubits)})
        self._calls.append(("expectation", ends, {}))  # type: ignore[arg-type]
        return True

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        return self._exact()._of_letters(letters, {}) if self._may_measure(list(letters), options) else None

    def _of_pauli_terms(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        if not self._may_measure([qubit for _, qubits in ops for qubit in qubits], options):
            return None
        value = self._exact()._of_pauli_terms(ops, {})
        return self._exact()._of_operators(ops, {}) if value is None else value

    def _of_operators(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        return None

    def _at_final_state(self) -> Any:
        if self._nqubits <= MOST_QUBITS:
            return self._exact()
        self._hand_over(f"the state of an MPS of more than {MOST_QUBITS} qubits is read")
        return self

    def proj_with_mps(self, other: Any, conj: bool = True) -> Array:
        if not isinstance(other, CompiledMPSCircuit) or not self._nqubits == other._nqubits <= MOST_QUBITS:
            return _Stock.proj_with_mps(self, other, conj)
        bra = other.wavefunction()
        return ((bra.conj() if conj else bra) * self.wavefunction()).sum()


add_methods(CompiledMPSCircuit, (), ("wavefunction", "state", "amplitude", "get_quvector"))
