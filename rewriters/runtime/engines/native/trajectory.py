"""Runs a circuit with jumps: runs of gates in turn with rows of measurements or noise. See cpp/jumps.h."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array, padded_to, take
from ...circuit import noise
from ...circuit.tape import Evolution, Op, Structure
from .evolution import evolve_for, numbers_of
from .library import Library
from .operation import Operation, active_among, varying, vectorized
from .plan_format import Jump, JumpPlan, packed


class Site(NamedTuple):
    """Where a jump acts, and where its numbers are."""

    qubits: tuple[int, ...]
    operators: int
    slot: int
    draw: int

    @property
    def entries(self) -> Array:
        return self.slot + np.arange(self.operators * 4 ** len(self.qubits)).reshape(self.operators, -1)


def segments(structure: Structure, sites: Sequence[Site]) -> list[tuple[Structure, tuple[Site, ...]]]:
    """Split a circuit into as few pairs of gates and jumps as possible. Unitary gates pass jumps on other qubits."""
    gates, jumps, waiting = defaultdict[int, list[Op]](list), defaultdict[int, list[Site]](list), iter(sites)
    earliest = [0] * structure.qubits  # the segment for the next operation on each qubit
    last_jump, last_other = -1, 0
    for op in structure.ops:
        qubits = [*op.qubits, *(qubit for qubit, _ in op.controls)]
        at = max(earliest[qubit] for qubit in qubits)
        if op.jump:
            last_jump = max(at, last_jump, last_other)
            jumps[last_jump].append(next(waiting))
            at = last_jump + 1
        else:
            if not _is_unitary(op):
                at = max(at, last_jump + 1)
                last_other = max(at, last_other)
            gates[at].append(op)
        for qubit in qubits:
            earliest[qubit] = at
    return [
        (structure._replace(ops=tuple(gates[at]), unitary=all(map(_is_unitary, gates[at]))), tuple(jumps[at]))
        for at in range(max([*gates, *jumps]) + 1)
    ]


def _is_unitary(op: Op) -> bool:
    return bool(op.form and op.form.unitary)


class Collapse(Operation):
    """Maps the matrix entries, the random numbers and a state to the state after some jumps, their picks and scales."""

    def __init__(self, native: Library, qubits: int, sites: tuple[Site, ...]) -> None:
        self._native, self._qubits, self._sites = native, qubits, sites
        padded = max(qubits, native.lane_bits)
        self._size, self._padded_size = 1 << qubits, 1 << padded
        masks = [[*(1 << (qubits - qubit) for qubit in site.qubits), 0] for site in sites]
        jumps = [Jump(own[0], own[1], *site[1:]) for own, site in zip(masks, sites, strict=True)]
        entries, draws = max(int(x.entries.max()) for x in sites) + 1, max(x.draw for x in sites) + 1
        self._plan = packed(JumpPlan(padded, entries, draws, jumps))
        self.outputs = [((self._size,), native.complex), ((len(sites),), native.real), ((len(sites),), native.real)]

    def run(self, depth: int, entries: Array, draws: Array, state: Array) -> list[Array]:
        native, inputs = self._native, [self._plan, entries, draws, padded_to(state, self._padded_size)]
        outputs = [(self._padded_size, native.complex), (2 * len(self._sites), native.real)]
        state, outcomes = native.call("collapse", inputs, outputs)
        return [state[..., : self._size], outcomes[..., 0::2], outcomes[..., 1::2]]

    def in_jax(self, entries: Array, draws: Array, state: Array) -> list[Array]:
        picks, scales = [], []
        for site in self._sites:
            branches = noise.branches(state, take(jnp.asarray(entries), site.entries), site.qubits)
            weights = noise.squared_norms(branches)
            picks.append(noise.pick_operator(draws[site.draw], weights, site.operators))
            scales.append(1 / noise.safe_root(weights[picks[-1]]))
            state = branches[picks[-1]] * scales[-1]
        return [state, jnp.stack(picks).astype(self._native.real), jnp.stack(scales)]

    def _with_known_picks(self, entries: Array, _: Array, state: Array, picks: Array, scales: Array) -> list[Array]:
        """Once the picks are known, the jumps are a linear circuit whose result is normalized."""
        ops, chosen = list[Op](), [jnp.zeros(1, entries.dtype)]
        for at, site in enumerate(self._sites):
            ops.append(Op(site.qubits, None, sum(x.size for x in chosen)))
            chosen.append(jnp.asarray(entries)[site.entries][picks[at].astype("int32")] * scales[at])
        structure = Structure(self._qubits, tuple(ops), (), False)
        layout, numbers = numbers_of(Evolution(structure, np.ones(1, self._native.real), jnp.concatenate(chosen), None))
        (state,) = evolve_for(self._native, structure, layout, True)(numbers, state)
        return [state / noise.safe_root(noise.squared_norms(state))]

    def jvp(self, depth: int, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (_, *outcomes), active = self(*operands, depth=depth), active_among(tangents)
        outcomes = jax.lax.stop_gradient(outcomes)
        function = varying(vectorized(self._with_known_picks, depth), [*operands, *outcomes], active)
        state, change = jax.jvp(function, [operands[at] for at in active], [tangents[at] for at in active])
        return [*state, *outcomes], [*change, *map(jnp.zeros_like, outcomes)]
