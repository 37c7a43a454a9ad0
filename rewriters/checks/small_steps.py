"""Checks for Python loops whose steps are so small that calling or compiling them is what takes the time."""

import ast
import math
from collections.abc import Iterator

from ..analysis.program import LOOPS, Function, walk
from ..rules.jit.control_flow import control_flow_in
from ..rules.loops import elementwise, scan_pairs
from .check import Check, Hint
from .static_profile import FEWEST_RUNS, StaticProfile

# About a second of Python.
FEWEST_NUMBERS = 500_000
FEWEST_PAIRS = 25


def _rebuilt_control_flow(profile: StaticProfile) -> Iterator[Hint]:
    program, dataflow = profile.program, profile.dataflow
    for call in control_flow_in(program) if profile.may_be_on_jax else []:
        given = [item for x in call.args for item in getattr(x, "elts", [x])]
        functions = [x for value in given for x in dataflow.origins(value) if isinstance(x, Function)]
        is_new = any(profile.eager(x, FEWEST_RUNS) for x in functions)
        # The back end wraps the functions in new ones of its own.
        is_new |= dataflow.backend_method(call.func) in ("cond", "switch", "scan")
        if is_new and profile.eager(call, FEWEST_RUNS):
            yield call, "Outside jit, this is compiled again on each call, since its functions are new objects."


def _length(profile: StaticProfile, loop: elementwise.Loop) -> float:
    """A loop of unknown length is taken to go over amplitudes if its bound is the size of an array or a power of 2."""
    head = ast.unparse(elementwise.header_of(loop).iter)
    is_over_state = any(word in head for word in ("len(", ".shape", ".size", "2 **", "1 <<", "enumerate(", "zip("))
    return profile.sizes.iterations(loop) or (
        2 ** min(profile.width(profile.circuits) or 0, 64) if is_over_state else 0
    )


def _single_numbers(profile: StaticProfile) -> Iterator[Hint]:
    found: list[ast.AST] = []
    for loop in elementwise.find(profile.program) if profile.circuits else []:
        length = _length(profile, loop)
        if length < elementwise.FEWEST_ITERATIONS or any(profile.program.contains(x, loop) for x in found):
            continue
        inner = [
            profile.sizes.iterations(x) or 1 for x in walk(elementwise.body_of(loop), ast.AST) if isinstance(x, LOOPS)
        ]
        is_hot = profile.eager(loop, FEWEST_NUMBERS / length / max(inner, default=1))
        if is_hot and elementwise.is_scalar_code(profile.dataflow, loop):
            found.append(loop)
            yield loop, "Python goes through these many numbers one at a time."


def _unrolled_pairs(profile: StaticProfile) -> Iterator[Hint]:
    found: list[ast.AST] = []
    for loop in scan_pairs.find(profile.program) if profile.circuits and profile.may_be_on_jax else []:
        nest = scan_pairs.nest_of(loop)
        pairs = math.prod(profile.sizes.length(head.iter) or 1 for head in nest.heads)
        calls = profile.dataflow.calls_from([loop])
        reads_circuit = any(map(profile.applies_gates, calls)) or any(
            profile.dataflow.is_circuit(getattr(x.func, "value", x)) for x in calls
        )
        is_inner = any(profile.program.contains(x, loop) for x in found)
        has_arrays = any(
            profile.dataflow.backend_method(x.func) or profile.program.qualified(x.func).startswith("jax.")
            for x in calls
        )
        if pairs >= FEWEST_PAIRS and has_arrays and profile.staged(loop) and not (reads_circuit or is_inner):
            found.append(loop)
            yield loop, "Under jit these nested loops are unrolled, so their body is compiled for each pair."


CHECKS = (
    Check(
        "control_flow",
        "A cond, scan or loop of JAX is compiled on each call.",
        "Put the step under `jit`, or define the functions once and pass what changes as operands.",
        _rebuilt_control_flow,
        alternatives=("jit",),
    ),
    Check(
        "elementwise",
        "A Python loop computes one number at a time.",
        "Apply the same NumPy operations to the whole arrays.",
        _single_numbers,
    ),
    Check(
        "scan_pairs",
        "A double loop is unrolled under jit.",
        "Compute all pairs with one matrix product or a nested `vmap`, or scan over a list of the pairs.",
        _unrolled_pairs,
    ),
)
