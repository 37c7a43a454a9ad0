"""The XLA engine: it compiles a tape into tables, once for each structure, and runs them as one loop of JAX."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ...arrays import Array, library, padded, take
from ...circuit.options import Passes
from ...circuit.tape import WIDEST, Evolution, Jumps, Op, Tape
from . import adjoint, fuse, qubit_order, step_matrices
from .apply_step import Row, as_parts, as_state, permuted
from .fuse import FusedStep
from .jumps import walk as walk_with_jumps
from .pauli_expectations import expectations as expectations
from .sparse import hermitian_product as hermitian_product

NAME = "XLA"
# From so many qubits on, a step covers two pairs; below, its matrix would be larger than the state.
TWO_PAIRS_FROM = 8
# Up to so many qubits, NumPy has the result before XLA has compiled.
NUMPY_UP_TO = 16


class StepTables(NamedTuple):
    recipe: step_matrices.Recipe
    moves: qubit_order.Moves
    phase_slots: Array
    phase_weights: Array
    jump_numbers: Array  # by step; -1 where it is no jump
    prepared: Array | None  # the state after the fixed gates at the start, ready for the first step


def _steps(ops: tuple[Op, ...], width: int, fused: bool) -> list[FusedStep]:
    """A jump is a step of its own, which no gate passes."""
    steps: list[FusedStep] = []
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
) -> StepTables:
    fixed, ops = fuse.fixed_start(ops) if prepares else ((), ops)
    steps = _steps(ops, width, passes.fuse)
    if not steps or steps[-1].chains or steps[-1].has_phase:
        steps.append(FusedStep())
    # No permutation moves the state of all zeros; any other must first be brought into the order of a step.
    if not from_zero or len(steps) == 1:
        steps.insert(0, FusedStep())
    orders, cycles = qubit_order.orders_of(steps, qubits, width, may_sweep=passes.reroll)
    terms = [qubit_order.phase_terms(*pair) for pair in zip(steps[:-1], orders, strict=False)]
    is_jump = np.array([any(chain.ops[0].jump for chain in step.chains) for step in steps[:-1]])
    gates = [[op for chain in step.chains for op in chain.ops] for step in steps[:-1]]
    return StepTables(
        recipe=step_matrices.recipe_of(gates, orders, width, entries, exponents, real),
        moves=qubit_order.moves_of(steps, orders, cycles, [[mask for mask, _ in row] for row in terms]),
        phase_slots=padded([[slot for _, slot in row] for row in terms], "int32"),
        phase_weights=padded([list(row.values()) for row in terms], real),
        jump_numbers=np.where(is_jump, is_jump.cumsum() - 1, -1).astype("int32"),
        prepared=permuted(_after(fixed, qubits), qubit_order.way_into(steps[0], orders[0])).astype(real)
        if fixed
        else None,
    )


def _after(fixed: tuple[Op, ...], qubits: int) -> Array:
    plan = _plan(qubits, fixed, 1, (), True, Passes(), "float64", _width(qubits, fixed, "float64", True))
    return _run(plan, np.ones(1), np.zeros(1, complex), None, None, _Static(qubits))


class _Static(NamedTuple):
    qubits: int
    walk: Callable[[Array, Row, bool], Array] = adjoint.plain
    rolled: bool = True
    has_phase: tuple[bool, ...] = ()  # steps that are written out need not decide this while they run


def _run(
    plan: StepTables, angles: Array, entries: Array, start: Array | None, jumps: Jumps | None, static: _Static
) -> Array:
    xp, real = library(angles), plan.phase_weights.dtype
    state = plan.prepared if start is None else as_parts(start)
    if state is None:
        state = (xp.arange(2 << static.qubits) == 0).astype(real)
    has_phases = plan.moves.phase_masks is not None
    phase_angles = take(angles.real, plan.phase_slots) * plan.phase_weights if has_phases else None
    moves = plan.moves._replace(has_phase=np.array(static.has_phase)) if static.has_phase else plan.moves
    rows = Row(step_matrices.matrices(plan.recipe, angles, entries), phase_angles, moves)
    if jumps:
        return walk_with_jumps(state, rows, plan.jump_numbers, jumps, entries, static.rolled)
    return static.walk(state, rows, static.rolled)


_run_compiled = jax.jit(_run, static_argnums=5)


def can_run(tape: Tape, dtype: str, passes: Passes, with_jax: bool) -> bool:
    return True


def final_state(evolution: Evolution, passes: Passes, with_jax: bool) -> Array:
    (qubits, ops, exponents, is_unitary), angles, entries, start, jumps = evolution
    real = np.finfo(angles.dtype).dtype.name
    known = all(library(x) is np for x in (angles, entries, start, jumps and jumps.draws))
    on_numpy = known and (qubits <= NUMPY_UP_TO or not with_jax)
    width = _width(qubits, ops, real, on_numpy)
    # Fixed gates at the start run once, here. XLA would repeat them in every call, and undo them for a gradient.
    prepares = start is None and not on_numpy and qubits <= NUMPY_UP_TO and passes.fuse and passes.reroll
    plan = _plan(qubits, ops, entries.size, exponents, start is None, passes, real, width, prepares)
    if on_numpy:
        return as_state(_run(plan, angles, entries, start, jumps, _Static(qubits)))
    walk = adjoint.plain if not passes.memory else adjoint.unitary if is_unitary else adjoint.general
    has_phase = () if passes.reroll or plan.moves.has_phase is None else tuple(plan.moves.has_phase.tolist())
    return as_state(_run_compiled(plan, angles, entries, start, jumps, _Static(qubits, walk, passes.reroll, has_phase)))
