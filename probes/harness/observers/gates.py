"""Watches the gates that TensorCircuit applies; forces double precision and perturbs them on request."""

import functools
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..determinism.sampler_seeds import shift_samplers
from ..protocol import CircuitFacts, TrialPlan
from ..values import shape_of
from . import tensorflow_torch
from .coverage import MOST_QUBITS, why_uncovered

# Gates of one family commute. The matrix of an exponential is not looked at, and is mostly ZZ.
_FAMILIES = dict.fromkeys("z s t sd td rz phase cz oz rzz crz orz cphase cmz exp exp1".split(), "z")
_FAMILIES |= {"rxx": "x", "ryy": "y"}
_PAULI_ROTATIONS = ("rx", "ry", "rz", "rxx", "ryy", "rzz")
# With this much less of the regularizer, what is left of its error is below the tolerance for rounding.
REGULARIZER_FACTOR = 1e-5


def _trace_names() -> list[str]:
    core = sys.modules.get("jax._src.core")
    trace = core.trace_ctx.trace if core else None
    names = []
    while trace is not None and type(trace).__name__ != "EvalTrace":
        names.append(type(trace).__name__)
        trace = getattr(trace, "parent_trace", None)
    return names


def is_traced() -> bool:
    """Whether a transformation is active, of JAX or of another framework."""
    return bool(_trace_names()) or tensorflow_torch.is_transforming()


def is_staged() -> bool:
    """Whether operations are being recorded for compilation, as under `jit` or in a `scan` body."""
    return "DynamicJaxprTrace" in _trace_names() or tensorflow_torch.builds_graph()


def is_batched() -> bool:
    return "BatchTrace" in _trace_names()


@dataclass
class _History:
    """What is known of one circuit's gates so far."""

    depths: list[int]
    gates: int = 0
    digest: int = 0
    # By qubit, as bits: the qubits that it depends on, and those before its last run of one family; that family.
    cones: dict[int, tuple[int, int, str | None]] = field(default_factory=dict)
    across: Counter[int] = field(default_factory=Counter)  # by cut, the gates that span it
    partners: dict[int, list[int]] = field(default_factory=dict)  # by qubit, those of its last gate on several


class Circuits:
    def __init__(self, plan: TrialPlan) -> None:
        self.plan = plan
        self.facts = CircuitFacts()
        self.eager_gates = 0
        self.last_qubits = 0
        self.log: list[int] = []  # a hash of each gate's name and qubits
        self.histories: weakref.WeakKeyDictionary[Any, _History] = weakref.WeakKeyDictionary()
        self._coverage: weakref.WeakKeyDictionary[Any, tuple[str, int]] = weakref.WeakKeyDictionary()
        self.earlier = self.latest = _History([])

    def attach(self, tc: Any) -> None:
        self.tc = tc
        for owner in (tc.basecircuit.BaseCircuit, tc.MPSCircuit):
            owner.apply = owner.apply_general_gate = self._watched(owner.apply_general_gate)
        if self.plan.stream:
            shift_samplers(tc, self.plan.stream)
        if self.plan.double:
            set_dtype = tc.cons.set_dtype
            set_dtype("complex128")

            def stay_double(dtype: str | None = None, set_global: bool = True) -> Any:
                return set_dtype("complex128", set_global)

            for module in (tc, tc.cons):
                module.set_dtype = module.get_dtype = stay_double
            tc.get_dtype = tc.cons.get_dtype = functools.partial(stay_double, set_global=False)

    def _watched(self, apply: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(apply)
        def watched(circuit: Any, gate: Any, *qubits: Any, **options: Any) -> Any:
            self._note(circuit, options.get("name"), qubits)
            if type(circuit) in (self.tc.Circuit, self.tc.DMCircuit):
                across = max(self.latest.across.values(), default=0)
                self._note_coverage(circuit, why_uncovered(circuit, qubits, options, across))
            if self.plan.noise and isinstance(gate, self.tc.gates.Gate):
                gate = self.tc.gates.Gate(self._perturbed(gate.tensor, options), name=gate.name)
            return apply(circuit, gate, *qubits, **options)

        return watched

    def _note_coverage(self, circuit: Any, obstacle: str | None) -> None:
        """Count a plain circuit's gates under the reason for which the runtime would hand it back, or under ""."""
        reason, earlier = self._coverage.get(circuit, ("", 0))
        counts = self.facts.coverage
        counts[reason] = counts.get(reason, 0) - earlier
        reason = reason or obstacle or ""
        counts[reason] = counts.get(reason, 0) + earlier + 1
        self._coverage[circuit] = reason, earlier + 1

    def attach_runtime(self, observer: Any) -> None:
        """Become the observer of an optimized script's circuits, which apply no gates of TensorCircuit's."""
        observer.current = self

    def recorded(self, circuit: Any, name: str, qubits: tuple[Any, ...]) -> None:
        self._note(circuit, name, qubits)

    def computed(self, state: Any, engine: str) -> Any:
        self.facts.engines += [] if engine in self.facts.engines else [engine]
        if not self.plan.noise:
            return state
        scale, shift = _noise(shape_of(state), self.plan.noise, self.tc.dtypestr)
        return state * scale + shift * state.size**-0.5

    def handed_back(self, reason: str) -> None:
        self.facts.handed_back += [] if reason in self.facts.handed_back else [reason]

    def _note(self, circuit: Any, name: str | None, qubits: tuple[Any, ...]) -> None:
        facts, width = self.facts, int(circuit._nqubits)
        facts.gates += 1
        if facts.backend != "jax":  # also where a read-out follows on another back end
            facts.backend = self.tc.backend.name
        if facts.dtype != "complex64":
            facts.dtype = self.tc.dtypestr
        self.eager_gates += not is_staged()
        self.last_qubits = width
        facts.qubits = max(facts.qubits, width)
        indices = [int(qubit) % width for qubit in qubits]
        self.log.append(hash((name, *indices)))
        history = self.histories.get(circuit) or self.histories.setdefault(circuit, _History([0] * width))
        self._note_repetition(history)
        self._note_cone(history, _FAMILIES.get(name or ""), indices)
        if len(indices) > 1 and width > MOST_QUBITS:
            self._note_span(history, sorted(indices))
        depths = history.depths
        if indices and len(depths) == width:
            depth = 1 + max(depths[index] for index in indices)
            for index in indices:
                depths[index] = depth
            facts.depth = max(facts.depth, depth)

    def _note_repetition(self, history: _History) -> None:
        if history is not self.latest:
            self.earlier, self.latest = self.latest, history
        if (history.gates, history.digest) == (self.earlier.gates, self.earlier.digest):
            self.facts.repeated_gates += history.gates
        history.gates, history.digest = history.gates + 1, hash((history.digest, self.log[-1]))

    def _note_span(self, history: _History, indices: list[int]) -> None:
        """Gates that follow each other on the same qubits count as one."""
        if any(history.partners.get(index) != indices for index in indices):
            history.across.update(range(indices[0], indices[-1]))
            history.partners |= dict.fromkeys(indices, indices)

    def _note_cone(self, history: _History, family: str | None, indices: list[int]) -> None:
        cones, reached = {}, 0
        for index in indices:
            cone, before, last = history.cones.get(index, (1 << index, 0, None))
            cones[index] = cone, before if family and family == last else cone
            reached |= cones[index][1]
        for index, (cone, before) in cones.items():
            history.cones[index] = cone | reached, before, family
            self.facts.widest_cone = max(self.facts.widest_cone, (cone | reached).bit_count())

    def _perturbed(self, tensor: Any, options: dict[str, Any]) -> Any:
        # The added part moves results that are exactly zero, as another order of rounding could.
        scale, shift = _noise(shape_of(tensor), self.plan.noise, self.tc.dtypestr)
        if tensorflow_torch.framework_of(tensor) == "pytorch":  # under its transforms, it takes no array of NumPy's
            scale, shift = map(sys.modules["torch"].from_numpy, (scale, shift))
        # The derivative of a controlled gate gives exactly zero on some states. That must move too, since Adam
        # amplifies the rounding error of such a gradient. So the added part depends on the gate's entries.
        if (options.get("ir_dict") or {}).get("parameters") and options.get("name") not in _PAULI_ROTATIONS:
            return tensor * scale + shift * (1 + self.tc.backend.sum(tensor * shift) / self.plan.noise)
        return tensor * scale + shift


def move_regularizer(operations: Any) -> None:
    """TensorCircuit's derivatives of an SVD and of `eigh` take x / (x * x + 1e-15) for 1 / x.

    That is an error of the original's, like rounding, so the perturbed run must show how far it moves each number.
    """
    operations._safe_reciprocal.__defaults__ = (REGULARIZER_FACTOR * operations._safe_reciprocal.__defaults__[0],)


@functools.cache
def _noise(shape: tuple[int, ...], size: float, dtype: str) -> tuple[Any, Any]:
    import numpy as np

    draws = size * np.random.default_rng(0).standard_normal((4, *shape))
    return (1 + draws[0] + 1j * draws[1]).astype(dtype), (draws[2] + 1j * draws[3]).astype(dtype)
