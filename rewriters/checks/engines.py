"""Checks for circuits whose simulation takes long enough for an engine, a batch in chunks or shared states to pay."""

import ast
import math
from collections import Counter
from collections.abc import Iterator

from ..analysis.jit_sites import uses_of
from ..analysis.library_model import GRADIENTS
from ..analysis.program import arguments_of, is_call_of, last_name
from ..editing.replace_circuit_class import MOST_QUBITS
from ..rules.simulation import gram_matrix
from .call_paths import ASSUMED_ITERATIONS, Route, RouteStep
from .check import Check, Hint
from .jit_usage import is_left_uncompiled
from .long_traces import long_traces
from .static_profile import StaticProfile

# Rough seconds on a CPU, which only tell a long job from a trivial one.
SECONDS_PER_AMPLITUDE = 5e-9
SECONDS_PER_EAGER_GATE = 3e-4
SECONDS_TO_COMPILE_GATE = {"Circuit": 0.04, "DMCircuit": 0.1, "MPSCircuit": 0.3}
PASSES_PER_GATE = {"Circuit": 1, "DMCircuit": 4, "MPSCircuit": 0}
GRADIENT_COST = 4
LEAST_SECONDS = 2.0
# For what the source does not tell.
ASSUMED_QUBITS = 14
ASSUMED_LENGTHS = {"scan": 10, "batch": 32, "unknown": 10}
# A path that is searched for longer than the full state takes to compute cannot pay.
MOST_QUBITS_FOR_GREEDY = 20

_WHY = {
    "Circuit": "Each gate of this circuit is an operation of its own, which reads and writes the whole state.",
    "DMCircuit": "Each gate and each Kraus operator is an operation of its own on the whole density matrix.",
    "MPSCircuit": "Each gate of this MPS takes a decomposition of its own, which is traced and compiled apart.",
}


def _qubits(profile: StaticProfile, circuit: ast.Call) -> float:
    """Return the width of the state vector that is as large as a circuit's state."""
    width = profile.width([circuit])
    return (width or ASSUMED_QUBITS) * (2 if width and profile.kind_of(circuit) == "DMCircuit" else 1)


def _may_truncate(profile: StaticProfile, circuit: ast.Call) -> bool:
    if profile.kind_of(circuit) != "MPSCircuit":
        return False
    rules = [x for name, x in arguments_of(circuit).items() if name == "split"]
    rules += [x for call in profile.methods("set_split_rules") for x in arguments_of(call).values()]
    needed = 2 ** (_qubits(profile, circuit) // 2)
    return any((profile.sizes.entry(x, "max_singular_values") or 0) < needed for x in rules)


def _has_engine(profile: StaticProfile, circuit: ast.Call) -> bool:
    kind = profile.kind_of(circuit)
    if _may_truncate(profile, circuit):
        return profile.may_be_on_jax
    return kind == "MPSCircuit" or (kind in _WHY and _qubits(profile, circuit) <= MOST_QUBITS)


def _length(profile: StaticProfile, step: RouteStep) -> float:
    """Return how often a scan, a batch or an unknown wrapper runs its function."""
    sizes, known = profile.sizes, None
    if step.kind == "scan" and isinstance(step.node, ast.Call):
        given = arguments_of(step.node)
        items = given.get("xs") or given.get("1" if profile.dataflow.backend_method(step.node.func) == "scan" else "2")
        count = given.get("1") if is_call_of(step.node, "fori_loop") else given.get("length")
        known = sizes.number(count) if count else sizes.length(items) if items else None
    return known or ASSUMED_LENGTHS.get(step.kind, 1)


def _gates_in(profile: StaticProfile, call: ast.Call, circuit: ast.Call) -> float:
    """Return the number of gates of a call, which may take a range of qubits or add a whole block."""
    if isinstance(call.func, ast.Attribute) and not profile.program.qualified(call.func):
        return next(map(profile.sizes.length, call.args), None) or 1
    is_block = isinstance(call.func, ast.Name | ast.Attribute)
    return 2 * (profile.width([circuit]) or ASSUMED_QUBITS) if is_block else 1


def _runs(profile: StaticProfile, route: Route) -> float:
    runs = route.runs * math.prod(_length(profile, step) for step in route.steps)
    # A function that is used, but of which no call is found, has gone through a container or an object.
    names = {getattr(x, "name", "") for x in route.nodes("outside")}
    is_used = "__call__" in names or any(last_name(x) in names - {""} for x in profile.program.own(ast.expr))
    is_wrapped = any(isinstance(x, ast.Call | ast.Lambda) for x in route.nodes("outside"))
    return runs * (ASSUMED_ITERATIONS if (is_used or is_wrapped) and profile.is_script else 1)


def _compiles(profile: StaticProfile, route: Route) -> float:
    """Estimate how often a gate is compiled: for each place in its trace, and again for each new jit."""
    jits = route.nodes("jit")[-1:]
    return route.in_trace.runs * max((x.runs for jit in jits for x in profile.eager(jit, 1)), default=1)


def _seconds(profile: StaticProfile, gate: ast.Call, circuit: ast.Call, with_eager: bool) -> float:
    seconds, kind = 0.0, profile.kind_of(circuit)
    with_eager &= not _may_truncate(profile, circuit)  # such a loop first needs a jit
    for route in (x for x in profile.routes.to(gate) if with_eager or not x.is_eager):
        each = SECONDS_PER_AMPLITUDE * 2 ** min(_qubits(profile, circuit), MOST_QUBITS) * PASSES_PER_GATE[kind]
        transforms = (last_name(getattr(x, "func", x)) for x in route.nodes("transform", "batch"))
        each *= 1 if GRADIENTS.isdisjoint(transforms) else GRADIENT_COST
        seconds += _runs(profile, route) * each + route.runs * SECONDS_PER_EAGER_GATE * route.is_eager
        seconds += _compiles(profile, route) * SECONDS_TO_COMPILE_GATE[kind] * route.is_staged
    return seconds * _gates_in(profile, gate, circuit)


def _hot_circuits(profile: StaticProfile) -> Iterator[Hint]:
    """Yield one place, since the rule changes all circuits together."""
    if not profile.circuits or profile.backend in ("tensorflow", "pytorch"):
        return
    if traced := list(long_traces(profile)):
        yield from traced
        return
    seconds, with_eager = Counter[ast.Call](), not is_left_uncompiled(profile)
    for gate in profile.operations:
        for circuit in [x for x in profile.circuits_behind(gate) if _has_engine(profile, x)][:1]:
            seconds[circuit] += _seconds(profile, gate, circuit, with_eager)  # type: ignore[assignment]
    if seconds.total() >= LEAST_SECONDS:
        circuit = seconds.most_common(1)[0][0]
        yield circuit, _WHY[profile.kind_of(circuit)]


def _states_for_each_pair(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    for jit in gram_matrix.find(program) if profile.circuits and profile.may_be_on_jax else []:
        uses = uses_of(jit, profile.dataflow)
        for call in (x for x in program.own(ast.Call) if x.func in uses and len(x.args) > 1):
            for route in profile.eager(call, gram_matrix.FEWEST_CALLS):
                loops = route.nodes("loop")[:1]
                fixed = [x for loop in loops for x in call.args if not profile.differs(x, loop)]
                has_two_clauses = any(getattr(loop, "generators", [])[1:] for loop in loops)
                if loops and (0 < len(fixed) < len(call.args) or has_two_clauses):
                    yield call, "Each call computes the states of both its inputs, although the same inputs recur."


def _searched_paths(profile: StaticProfile) -> Iterator[Hint]:
    for call in profile.calls("set_contractor"):
        method = next(iter(arguments_of(call).values()), None)
        is_search = str(getattr(method, "value", "")).startswith(("cotengra", "omeco"))
        searches = is_search or bool(profile.calls("HyperOptimizer", "ReusableHyperOptimizer"))
        widths = [profile.width([x]) and _qubits(profile, x) for x in profile.circuits]
        if searches and widths and all(x and x <= MOST_QUBITS_FOR_GREEDY for x in widths):
            yield call, "A long search for a path runs for each network, although even the full state is small."


CHECKS = (
    Check(
        "compiler",
        "Many gates are compiled or run one by one.",
        "Record the gates with `CompiledCircuit` or its kin, which tc-optimize supplies, so that an engine fuses them.",
        _hot_circuits,
        alternatives=("merge_gates",),
    ),
    Check(
        "gram_matrix",
        "The states of a Gram matrix are computed for each pair.",
        "Compute all states once with `K.vmap`, and take their overlaps as one matrix product.",
        _states_for_each_pair,
        alternatives=("vmap", "compiler"),
    ),
    Check(
        "quick_paths",
        "A slow path finder is set for small circuits.",
        "Leave TensorCircuit's default contractor in place.",
        _searched_paths,
    ),
)
