"""Compiles a tape into tables, once for each structure, and runs them."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from . import blocks, channels, fuse, layout, memory
from .arrays import Array, library, take
from .fuse import Step
from .gather import pack
from .passes import Passes
from .steps import Row, permuted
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
    jump_numbers: Array  # by step; -1 where it is no jump
    prepared: Array | None  # the state after the fixed gates at the start, ready for the first step


def _steps(ops: tuple[Op, ...], width: int, fused: bool) -> list[Step]:
    """A jump is a step of its own, which no gate passes."""
    steps: list[Step] = []
    for are_jumps, group in itertools.groupby(ops, lambda op: op.jump):
        run = list(group)
        more = fuse.fused(run, width) if fused and not are_jumps else fuse.unfused(run)
        if are_jumps and steps and not (steps[-1].chains or steps[-1].has_phase):
            more[0].before = steps.pop().before
        steps += more
    return steps


def _width(qubits: int, ops: tuple[Op, ...], real: str, on_numpy: bool) -> int:
    """In double precision, XLA takes longer for one wide matrix than for two narrow steps."""
    pays = qubits >= TWO_PAIRS_FROM and (on_numpy or real == "float32")
    return WIDEST if pays or any(len(op.qubits) > 2 for op in ops) else 2


@functools.lru_cache(maxsize=64)
def _plan(
    qubits: int,
    ops: tuple[Op, ...],
    entries: int,
    exponents: tuple[Any, ...],
    from_zero: bool,
    passes: Passes,
    real: str,
    width: int,
    prepares: bool = False,
) -> Plan:
    fixed, ops = fuse.fixed_start(ops) if prepares else ((), ops)
    steps = _steps(ops, width, passes.fuse)
    if not steps or steps[-1].chains or steps[-1].has_phase:
        steps.append(Step())
    # No permutation moves the state of all zeros; any other must first be brought into the order of a step.
    if not from_zero or len(steps) == 1:
        steps.insert(0, Step())
    orders, cycles = layout.orders_of(steps, qubits, width, may_sweep=passes.reroll)
    terms = [layout.phase_terms(*pair) for pair in zip(steps[:-1], orders, strict=False)]
    is_jump = np.array([any(chain.ops[0].jump for chain in step.chains) for step in steps[:-1]])
    return Plan(
        recipe=blocks.recipe_of(steps[:-1], orders, width, entries, exponents, real),
        moves=layout.moves_of(steps, orders, cycles, [[mask for mask, _ in row] for row in terms]),
        phase_slots=layout.padded([[slot for _, slot in row] for row in terms], "int32"),
        phase_weights=layout.padded([list(row.values()) for row in terms], real),
        jump_numbers=np.where(is_jump, is_jump.cumsum() - 1, -1).astype("int32"),
        prepared=permuted(_after(fixed, qubits), layout.way_into(steps[0], orders[0])).astype(real) if fixed else None,
    )


def _after(fixed: tuple[Op, ...], qubits: int) -> Array:
    plan = _plan(qubits, fixed, 1, (), True, Passes(), "float64", _width(qubits, fixed, "float64", True))
    return _run(plan, np.ones(1), np.zeros(1, complex), None, None, _Static(qubits))


class _Static(NamedTuple):
    qubits: int
    walk: Callable[[Array, Row, bool], Array] = memory.plain
    rolled: bool = True
    has_phase: tuple[bool, ...] = ()  # steps that are written out need not decide this while they run


def _parts(state: Array) -> Array:
    return library(state).concatenate([state.real, state.imag])


def _run(
    plan: Plan, angles: Array, entries: Array, start: Array | None, jumps: channels.Jumps | None, static: _Static
) -> Array:
    xp, real = library(angles), plan.phase_weights.dtype
    state = plan.prepared if start is None else _parts(start)
    if state is None:
        state = (xp.arange(2 << static.qubits) == 0).astype(real)
    has_phases = plan.moves.phase_masks is not None
    phase_angles = take(angles.real, plan.phase_slots) * plan.phase_weights if has_phases else None
    moves = plan.moves._replace(has_phase=np.array(static.has_phase)) if static.has_phase else plan.moves
    rows = Row(blocks.matrices(plan.recipe, angles, entries), phase_angles, moves)
    if jumps:
        return channels.walk(state, rows, plan.jump_numbers, jumps, entries, static.rolled)
    return static.walk(state, rows, static.rolled)


_run_compiled = jax.jit(_run, static_argnums=5)


def final_state(tape: Tape, start: Array | None, dtype: str, passes: Passes, with_jax: bool) -> Array:
    """All real parts, then all imaginary parts. It is a NumPy array where that is quicker."""
    if start is not None and not tape.ops:
        return _parts(start)
    real = np.finfo(dtype).dtype.name
    angles = pack(tape.angles.items, dtype if tape.angles.is_complex else real, passes.gather)
    ops, entries = channels.with_mixtures(tape, pack(tape.entries.items, dtype, passes.gather), passes.gather)
    jumps = channels.jumps_of(tape, passes.gather)
    known = all(library(x) is np for x in (angles, entries, start, jumps and jumps.draws))
    on_numpy = known and (tape.qubits <= NUMPY_UP_TO or not with_jax)
    width = _width(tape.qubits, ops, real, on_numpy)
    # Fixed gates at the start run once, here. XLA would repeat them in every call, and undo them for a gradient.
    prepares = start is None and not on_numpy and tape.qubits <= NUMPY_UP_TO and passes.fuse and passes.reroll
    plan = _plan(tape.qubits, ops, entries.size, tuple(tape.exponents), start is None, passes, real, width, prepares)
    if on_numpy:
        return _run(plan, angles, entries, start, jumps, _Static(tape.qubits))
    walk = memory.plain if not passes.memory else memory.unitary if tape.unitary else memory.general
    has_phase = () if passes.reroll or plan.moves.has_phase is None else tuple(plan.moves.has_phase.tolist())
    return _run_compiled(plan, angles, entries, start, jumps, _Static(tape.qubits, walk, passes.reroll, has_phase))
