"""Checks for dense states and contractions that are larger than the result needs."""

import ast
import re
from collections.abc import Iterator

from ..analysis.gate_calls import gate_of
from ..analysis.library_model import CONTRACTOR_SETTERS, EXPECTATIONS
from ..analysis.program import arguments_of, is_call_of, last_name, walk
from ..rules.simulation import amplitude, light_cone
from .call_paths import Route, RouteStep
from .check import Check, Hint
from .static_profile import FEWEST_RUNS, StaticProfile, receiver

# Above the rules' own limits, since no profile confirms that the state costs anything.
FEWEST_STATE_QUBITS = 18
MOST_LOCAL_QUBITS = 4

_DIAGONAL = {"cz", "rzz", "cphase", "crz", "rz", "z", "s", "t", "phase"}
_GENERATOR = re.compile(r"_(xx|yy|zz)_matrix")
_NEW_SEARCH = ("greedy", "auto", "omeco")


def _is_beside(first: ast.AST, second: ast.AST) -> bool:
    """Return whether two qubits are `i` and `i + 1`, or two ranges."""
    are_ranges = is_call_of(first, "range") and is_call_of(second, "range")
    following = f"{ast.unparse(first)} + 1"
    return are_ranges or ast.unparse(second) == following or ast.unparse(second).startswith(f"({following}) %")


def _joins_neighbours(profile: StaticProfile, first: ast.expr, second: ast.expr) -> bool:
    """Return whether a gate's qubits are neighbours, also by way of a name or a list of bonds."""
    dataflow, parents = profile.dataflow, profile.program.parents
    heads = [
        getattr(parents[parents[x]], "iter", None)
        for x in dataflow.origins(second)
        if isinstance(parents[x], ast.Tuple)
    ]
    bonds = [getattr(getattr(x, "elt", x), "elts", []) for head in heads if head for x in dataflow.origins(head)]
    is_listed = bool(bonds) and all(len(pair) == 2 and _is_beside(*pair) for pair in bonds)
    return is_listed or all(_is_beside(first, x) for x in dataflow.origins(second))


def _name_of(profile: StaticProfile, gate: ast.Call) -> str:
    """Return a gate's name, which is `rzz` also for `exp1` of the ZZ matrix."""
    generator = _GENERATOR.fullmatch(last_name(arguments_of(gate).get("unitary", gate)))
    name = last_name(gate.func).lower()
    return f"r{generator[1]}" if generator and name == "exp1" else name


def _layers_of(profile: StaticProfile, gate: ast.Call, maker: ast.Call) -> float | None:
    """Return how many layers of neighbouring pairs a gate makes up; None if it may spread as a CNOT ladder does."""
    program, home = profile.program, profile.program.function_of(maker)
    if not gate_of(program, gate) or len(gate.args) != 2 or not _joins_neighbours(profile, *gate.args):
        return None
    shared = {x for route in profile.routes.to(maker) for x in route.nodes("loop")}
    routes = [
        x
        for x in profile.routes.to(gate)
        if home is program.tree or home in map(program.function_of, [gate, *x.nodes("call")])
    ]
    total = 0.0
    for steps in {tuple(x for x in route.steps if x.kind == "loop" and x.node not in shared) for route in routes}:
        over_qubits = [x for x in steps[:1] if profile.dataflow.varies(gate.args[0], x.node)]
        heads = [getattr(x.node, "iter", None) for x in over_qubits] or gate.args[:1]
        is_brickwork = len(getattr(heads[0], "args", [])) == 3
        beside = profile.dataflow.calls_from(x.node for x in over_qubits)
        names = {_name_of(profile, x) for x in (gate, *beside) if profile.applies_gates(x)}
        if not (is_brickwork or names <= _DIAGONAL or names in ({"rxx"}, {"ryy"})):
            return None
        total += Route(steps[len(over_qubits) :]).runs
    return total


def _wide_and_shallow(profile: StaticProfile, circuit: ast.expr) -> float | None:
    """Return the qubits of a unitary circuit on a chain whose light cones span only a part of them."""
    makers = profile.makers(circuit, "Circuit")
    width = profile.width(makers)
    if len(makers) != 1 or len(arguments_of(makers[0])) != 1 or not width or width < FEWEST_STATE_QUBITS:
        return None
    program, dataflow = profile.program, profile.dataflow
    methods = [x for x in program.own(ast.Call) if isinstance(x.func, ast.Attribute) or is_call_of(x, "getattr")]
    uses = [x for x in methods if makers[0] in dataflow.origins(receiver(x))]
    if any(light_cone.DOUBTFUL.fullmatch(_name_of(profile, x)) or is_call_of(x, "getattr", "append") for x in uses):
        return None
    wide = [x for x in uses if profile.applies_gates(x) and (len(x.args) > 1 or not gate_of(program, x))]
    layers = [_layers_of(profile, gate, makers[0]) for gate in wide]
    cone = 2 * sum(filter(None, layers)) + light_cone.SPREAD
    return width if None not in layers and cone <= 2 * width / 3 else None


def _is_local(call: ast.Call) -> bool:
    if any(x.arg not in ("x", "y", "z") for x in call.keywords):
        return False
    lists = [x.value for x in call.keywords] + [x for pair in call.args for x in getattr(pair, "elts", [pair])[-1:]]
    is_listed = all(isinstance(x, ast.List | ast.Tuple) and not walk(x, ast.Starred) for x in lists)
    return is_listed and 0 < sum(len(getattr(x, "elts", [])) for x in lists) <= MOST_LOCAL_QUBITS


def _local_observables(profile: StaticProfile) -> Iterator[Hint]:
    by_circuit: dict[ast.Call, list[ast.Call]] = {}
    for call in light_cone.unflagged(profile.program) if profile.circuits else []:
        for maker in profile.makers(receiver(call), "Circuit")[:1]:
            by_circuit.setdefault(maker, []).append(call)
    for calls in by_circuit.values():
        if all(map(_is_local, calls)) and (width := _wide_and_shallow(profile, receiver(calls[0]))):
            yield (
                calls[0],
                f"The full state of {width:.0f} qubits is computed, and these local observables need few of them.",
            )


def _single_entries(profile: StaticProfile) -> Iterator[Hint]:
    is_wide = profile.circuits and (profile.width(profile.circuits) or 0) >= FEWEST_STATE_QUBITS
    for call in amplitude.find(profile.program) if is_wide else []:
        uses = amplitude.entries_read(profile.dataflow, call)
        is_few = all(profile.program.loops_around(x) == profile.program.loops_around(call) for x in uses)
        if is_few and (width := _wide_and_shallow(profile, receiver(call))):
            yield call, f"The full state of {width:.0f} qubits is computed, and only single entries of it are read."


def _keeps_paths(profile: StaticProfile) -> bool:
    """Return whether the script has chosen a contractor that may remember what it has searched."""
    program = profile.program
    settings = profile.calls(*CONTRACTOR_SETTERS)
    methods = [getattr(next(iter(arguments_of(x).values()), None), "value", None) for x in settings]
    imported = (program.qualified(x.func) for x in program.own(ast.Call))
    uses_runtime = any(name.startswith("tc_runtime.") for name in imported)
    return uses_runtime or not all(str(x).startswith(_NEW_SEARCH) for x in methods)


def _repeats_network(profile: StaticProfile, call: ast.Call) -> bool:
    def keeps_shape(step: RouteStep) -> bool:
        return step.kind != "loop" or not profile.reshapes(step.node, [step.node])

    return any(Route(tuple(filter(keeps_shape, x.steps))).runs >= FEWEST_RUNS for x in profile.eager(call, 1))


def _repeated_searches(profile: StaticProfile) -> Iterator[Hint]:
    stateless = [x for x in profile.methods(*EXPECTATIONS) if "reuse=False" in map(ast.unparse, x.keywords)]
    for call in profile.methods("amplitude") + stateless:
        width = profile.width(profile.makers(receiver(call), "Circuit")) or 0
        if width >= FEWEST_STATE_QUBITS and _repeats_network(profile, call) and not _keeps_paths(profile):
            yield call, f"Each call searches a contraction path for a network of {width:.0f} qubits anew."


CHECKS = (
    Check(
        "light_cone",
        "Local observables of a wide, shallow circuit are read from its full state.",
        "Measure each on its light cone: pass `enable_lightcone=True`, or build only the gates that it depends on.",
        _local_observables,
    ),
    Check(
        "amplitude",
        "Single entries are read from the full state of a wide, shallow circuit.",
        "Contract them alone, with `amplitude`.",
        _single_entries,
    ),
    Check(
        "saved_tree",
        "A contraction path is searched for each result of a wide circuit.",
        "Search a good contraction tree once for each shape of network, and use it again.",
        _repeated_searches,
    ),
)
