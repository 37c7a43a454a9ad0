"""Checks for circuits whose trace is longer, and so slower to compile, than it need be."""

import ast
import math
from collections import Counter
from collections.abc import Iterator

from ..analysis.effects import jumps, side_effect
from ..analysis.gate_calls import gate_of, matrix_of
from ..analysis.program import arguments_of, is_call_of, last_name, walk
from ..editing.replace_circuit_class import MOST_QUBITS
from ..rules.gates import parameter_blocks
from ..rules.loops import scan_layers
from .check import Check, Hint
from .static_profile import StaticProfile, receiver

# Below these, compiling takes about as long as the imports.
FEWEST_LAYERS = 4
FEWEST_GATES = 64
FEWEST_EXPONENTIALS = 6


def _are_layers(profile: StaticProfile, loop: ast.For) -> bool:
    """Return whether each iteration adds several gates, on the same qubits, to one circuit."""
    program, calls = profile.program, profile.dataflow.calls_from(loop.body)
    gates = [x for x in calls if profile.applies_gates(x)]
    if not gates or not all(profile.may_be_plain(receiver(x)) for x in gates):
        return False
    makers = {x for gate in gates for x in profile.makers(receiver(gate), "Circuit")}
    renewed = makers.intersection(calls)
    changed = profile.dataflow.written_by(loop.body)
    inputs = [arguments_of(x).get("inputs") for x in renewed if program.contains(loop, x)]
    if renewed and not any(x and profile.dataflow.variable_of(x) in changed for x in inputs):
        return False  # a circuit of its own for each iteration
    is_wide = any(
        not gate_of(program, x) or walk(x.args, ast.Call) or program.loops_around(x)[:1] != [loop] for x in gates
    )
    is_plain = not (
        jumps(loop.body)
        or side_effect(profile.dataflow, loop.body, trusts_unknown=True)
        or profile.reshapes(loop, loop.body)
    )
    return is_wide and is_plain and (profile.width(makers) or 0) <= MOST_QUBITS


def _unrolled(profile: StaticProfile) -> Iterator[Hint]:
    found: list[ast.AST] = []
    for loop in scan_layers.find(profile.program) if profile.gates else []:
        layers = profile.sizes.iterations(loop)
        if (layers is None or layers >= FEWEST_LAYERS) and profile.staged(loop) and _are_layers(profile, loop):
            if not any(profile.program.contains(outer, loop) for outer in found):
                count = f"its {layers:.0f} equal layers" if layers else "its equal layers"
                yield loop, f"Under jit this loop is unrolled, so each of {count} is traced and compiled."
            found.append(loop)


def _known_gates(profile: StaticProfile, gate: ast.Call) -> float:
    """Estimate how many gates a call adds to one trace. A loop of unknown length counts once."""
    loops = (route.in_trace.nodes("loop") for route in profile.staged(gate))
    iterations = max((math.prod(profile.sizes.iterations(x) or 1 for x in nodes) for nodes in loops), default=0)
    return iterations * (profile.sizes.length(gate.args[0]) or 1)


def long_traces(profile: StaticProfile) -> Iterator[Hint]:
    gates = Counter[ast.Call]()
    scanned = set(profile.dataflow.calls_from(loop for loop, _ in _unrolled(profile))) if profile.gates else set()
    for gate in (x for x in profile.gates if x not in scanned):
        for maker in profile.makers(receiver(gate), "Circuit")[:1]:
            gates[maker] += int(_known_gates(profile, gate))
    for maker, count in gates.items():
        if count >= FEWEST_GATES and (profile.width([maker]) or 0) <= MOST_QUBITS:
            yield (
                maker,
                "Under jit, each of this circuit's many gates is traced and compiled on its own.",
            )


def _traced_often(profile: StaticProfile, call: ast.Call, least: int) -> bool:
    return any(route.in_trace.runs >= least for route in profile.staged(call))


def _is_common_gate(profile: StaticProfile, gate: ast.Call, least: int) -> bool:
    return _traced_often(profile, gate, least) and profile.may_be_plain(receiver(gate))


def _takes_exponential(profile: StaticProfile, gate: ast.Call) -> bool:
    if matrix := matrix_of(profile.program, gate):
        made = [
            x
            for part in profile.dataflow.ingredients(matrix)
            for x in profile.dataflow.origins(part)
            if isinstance(x, ast.Call) and is_call_of(x, "expm")
        ]
        on_device = [x for x in made if not profile.program.qualified(x.func).startswith("scipy.")]
        return any(_traced_often(profile, x, FEWEST_EXPONENTIALS) for x in on_device)
    return gate_of(profile.program, gate) in ("su4", "exp")


def _exponential_gates(profile: StaticProfile) -> Iterator[Hint]:
    for gate in profile.gates:
        if _takes_exponential(profile, gate) and _is_common_gate(profile, gate, FEWEST_EXPONENTIALS):
            yield gate, "Each of these gates takes a matrix exponential of its own, which is slow to compile."


def _is_differentiated(profile: StaticProfile, node: ast.AST) -> bool:
    wrappers = [x for route in profile.staged(node) for x in route.nodes("transform", "batch", "jit")]
    return any(parameter_blocks.GRADIENTS.search(last_name(getattr(x, "func", x))) for x in wrappers)


def _counted_slices(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    has_counter = any(isinstance(x.target, ast.Name) and program.loops_around(x) for x in program.own(ast.AugAssign))
    for uses in parameter_blocks.sliced(profile.dataflow).values() if has_counter and profile.gates else []:
        for use in uses:
            index = getattr(program.parents[use], "slice", use)
            counters = [x for name in walk(index, ast.Name) for x in profile.dataflow.reaching(name)]
            gates = [x for x in walk(program.statement_of(use), ast.Call) if gate_of(program, x)]
            is_counted = any(isinstance(program.parents[x], ast.AugAssign) for x in counters)
            is_many = any(_is_common_gate(profile, x, parameter_blocks.FEWEST_ROTATIONS) for x in gates)
            if is_counted and is_many and profile.may_be_on_jax and _is_differentiated(profile, use):
                yield use, f"`{use.id}` is sliced for each gate, and the gradient of each slice is a padded copy of it."
                break


CHECKS = (
    Check(
        "scan_layers",
        "A loop over equal layers is unrolled under jit.",
        "Apply one layer to `tc.Circuit(n, inputs=state)` in a function, and `K.scan` it over the layers.",
        _unrolled,
        alternatives=("compiler",),
    ),
    Check(
        "merge_gates",
        "Many gates each take a matrix exponential under jit.",
        "Build their matrices in one batch, with `K.vmap` or `tc.gates.batched_unitary`, and apply them with `any`.",
        _exponential_gates,
        alternatives=("su4", "compiler"),
    ),
    Check(
        "parameter_blocks",
        "A flat parameter vector is sliced by a running counter under a jitted gradient.",
        "Cut the vector into its blocks once, at the top of the function.",
        _counted_slices,
        alternatives=("compiler",),
    ),
)
