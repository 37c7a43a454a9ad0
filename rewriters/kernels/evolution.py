"""Compiles a tape into tables, once for each structure, and runs them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from . import blocks, fuse, layout, memory
from .arrays import Array, library, take
from .fuse import Step
from .gather import pack
from .passes import Passes
from .steps import Row
from .tape import WIDEST, Op, Tape

# From so many qubits on, a step covers two pairs; below, its matrix would be larger than the state.
TWO_PAIRS_FROM = 8
# Up to so many qubits, NumPy has the result before XLA has compiled.
NUMPY_UP_TO = 16


class Plan(NamedTuple):
    recipe: blocks.Recipe
    moves: layout.Moves
    phase_slots: Array
    phase_weights: Array


@functools.lru_cache(maxsize=64)
def _plan(
    qubits: int, ops: tuple[Op, ...], entries: int, exponents: tuple[Any, ...], from_zero: bool, fused: bool, real: str
) -> Plan:
    width = WIDEST if qubits >= TWO_PAIRS_FROM or any(len(op.qubits) > 2 for op in ops) else 2
    steps = fuse.fused(ops, width) if fused else fuse.unfused(ops)
    if not steps or steps[-1].chains or steps[-1].has_phase:
        steps.append(Step())
    # No permutation moves the state of all zeros; any other must first be brought into the order of a step.
    if not from_zero or len(steps) == 1:
        steps.insert(0, Step())
    orders = [layout.order_of(step, qubits) for step in steps]
    terms = [layout.phase_terms(*pair) for pair in zip(steps[:-1], orders, strict=False)]
    return Plan(
        recipe=blocks.recipe_of(steps[:-1], orders, width, entries, exponents, real),
        moves=layout.moves_of(steps, orders, [[mask for mask, _ in row] for row in terms]),
        phase_slots=layout.padded([[slot for _, slot in row] for row in terms], "int32"),
        phase_weights=layout.padded([list(row.values()) for row in terms], real),
    )


class _Static(NamedTuple):
    qubits: int
    walk: Callable[[Array, Row, bool], Array] = memory.plain
    rolled: bool = True
    has_phase: tuple[bool, ...] = ()  # steps that are written out need not decide this while they run


def _parts(state: Array) -> Array:
    return library(state).concatenate([state.real, state.imag])


def _run(plan: Plan, angles: Array, entries: Array, start: Array | None, static: _Static) -> Array:
    xp, real = library(angles), plan.phase_weights.dtype
    state = (xp.arange(2 << static.qubits) == 0).astype(real) if start is None else _parts(start)
    has_phases = plan.moves.phase_masks is not None
    phase_angles = take(angles.real, plan.phase_slots) * plan.phase_weights if has_phases else None
    moves = plan.moves._replace(has_phase=np.array(static.has_phase)) if static.has_phase else plan.moves
    return static.walk(state, Row(blocks.matrices(plan.recipe, angles, entries), phase_angles, moves), static.rolled)


_run_compiled = jax.jit(_run, static_argnums=4)


def final_state(tape: Tape, start: Array | None, dtype: str, passes: Passes, with_jax: bool) -> Array:
    """All real parts, then all imaginary parts. It is a NumPy array where that is quicker."""
    if start is not None and not tape.ops:
        return _parts(start)
    structure = (tape.qubits, tuple(tape.ops), tape.entries.size, tuple(tape.exponents))
    real = np.finfo(dtype).dtype.name
    plan = _plan(*structure, start is None, passes.fuse, real)
    angles = pack(tape.angles.items, dtype if tape.angles.is_complex else real, passes.gather)
    entries = pack(tape.entries.items, dtype, passes.gather)
    known = all(library(x) is np for x in (angles, entries, start))
    if known and (tape.qubits <= NUMPY_UP_TO or not with_jax):
        return _run(plan, angles, entries, start, _Static(tape.qubits))
    walk = memory.plain if not passes.memory else memory.unitary if tape.unitary else memory.general
    has_phase = () if passes.reroll or plan.moves.has_phase is None else tuple(plan.moves.has_phase.tolist())
    return _run_compiled(plan, angles, entries, start, _Static(tape.qubits, walk, passes.reroll, has_phase))
