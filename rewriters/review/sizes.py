"""Checks for dense states and contractions that are larger than the result needs."""

import ast
import re
from collections.abc import Iterator

from .. import amplitude, light_cone
from ..gate_calls import gate_of
from ..program import arguments_of, is_call_of, last_name, walk
from .check import Check, Hint
from .forecast import FEWEST_RUNS, Forecast, receiver
from .routes import Route, Step

# Above the rules' own limits, since no profile confirms that the state costs anything.
FEWEST_STATE_QUBITS = 18
MOST_LOCAL_QUBITS = 4

_DIAGONAL = {"cz", "rzz", "cphase", "crz", "rz", "z", "s", "t", "phase"}
_GENERATOR = re.compile(r"_(xx|yy|zz)_matrix")
_NEW_SEARCH = ("greedy", "auto", "omeco")


def _is_beside(first: ast.AST, second: ast.AST) -> bool:
    """`i` and `i + 1`, or two ranges."""
    are_ranges = is_call_of(first, "range") and is_call_of(second, "range")
    following = f"{ast.unparse(first)} + 1"
    return are_ranges or ast.unparse(second) == following or ast.unparse(second).startswith(f"({following}) %")


def _joins_neighbours(forecast: Forecast, first: ast.expr, second: ast.expr) -> bool:
    """Also by way of a name, or of a list of bonds."""
    origins, parents = forecast.origins, forecast.program.parents
    heads = [
        getattr(parents[parents[x]], "iter", None) for x in origins.of(second) if isinstance(parents[x], ast.Tuple)
    ]
    bonds = [getattr(getattr(x, "elt", x), "elts", []) for head in heads if head for x in origins.of(head)]
    is_listed = bool(bonds) and all(len(pair) == 2 and _is_beside(*pair) for pair in bonds)
    return is_listed or all(_is_beside(first, x) for x in origins.of(second))


def _name_of(forecast: Forecast, gate: ast.Call) -> str:
    """`rzz` also for `exp1` of the ZZ matrix."""
    generator = _GENERATOR.fullmatch(last_name(arguments_of(gate).get("unitary", gate)))
    name = last_name(gate.func).lower()
    return f"r{generator[1]}" if generator and name == "exp1" else name


def _layers_of(forecast: Forecast, gate: ast.Call, maker: ast.Call) -> float | None:
    """How many layers of neighbouring pairs a gate makes up; None if it may spread farther, as a CNOT ladder does."""
    program, home = forecast.program, forecast.program.function_of(maker)
    if not gate_of(program, gate) or len(gate.args) != 2 or not _joins_neighbours(forecast, *gate.args):
        return None
    shared = {x for route in forecast.routes.to(maker) for x in route.nodes("loop")}
    routes = [
        x
        for x in forecast.routes.to(gate)
        if home is program.tree or home in map(program.function_of, [gate, *x.nodes("call")])
    ]
    total = 0.0
    for steps in {tuple(x for x in route.steps if x.kind == "loop" and x.node not in shared) for route in routes}:
        over_qubits = [x for x in steps[:1] if forecast.origins.varies(gate.args[0], x.node)]
        heads = [getattr(x.node, "iter", None) for x in over_qubits] or gate.args[:1]
        is_brickwork = len(getattr(heads[0], "args", [])) == 3
        beside = forecast.origins.calls_from(x.node for x in over_qubits)
        names = {_name_of(forecast, x) for x in (gate, *beside) if forecast.applies_gates(x)}
        if not (is_brickwork or names <= _DIAGONAL or names in ({"rxx"}, {"ryy"})):
            return None
        total += Route(steps[len(over_qubits) :]).runs
    return total


def _wide_and_shallow(forecast: Forecast, circuit: ast.expr) -> float | None:
    """The qubits of a unitary circuit on a chain whose light cones span at most half of them."""
    makers = forecast.makers(circuit, "Circuit")
    width = forecast.width(makers)
    if len(makers) != 1 or len(arguments_of(makers[0])) != 1 or not width or width < FEWEST_STATE_QUBITS:
        return None
    program, origins = forecast.program, forecast.origins
    methods = [x for x in program.own(ast.Call) if isinstance(x.func, ast.Attribute) or is_call_of(x, "getattr")]
    uses = [x for x in methods if makers[0] in origins.of(receiver(x))]
    if any(light_cone.DOUBTFUL.fullmatch(_name_of(forecast, x)) or is_call_of(x, "getattr", "append") for x in uses):
        return None
    wide = [x for x in uses if forecast.applies_gates(x) and (len(x.args) > 1 or not gate_of(program, x))]
    layers = [_layers_of(forecast, gate, makers[0]) for gate in wide]
    cone = 2 * sum(filter(None, layers)) + light_cone.SPREAD
    return width if None not in layers and cone <= 2 * width / 3 else None


def _is_local(call: ast.Call) -> bool:
    if any(x.arg not in ("x", "y", "z") for x in call.keywords):
        return False
    lists = [x.value for x in call.keywords] + [x for pair in call.args for x in getattr(pair, "elts", [pair])[-1:]]
    is_listed = all(isinstance(x, ast.List | ast.Tuple) and not walk(x, ast.Starred) for x in lists)
    return is_listed and 0 < sum(len(getattr(x, "elts", [])) for x in lists) <= MOST_LOCAL_QUBITS


def _local_observables(forecast: Forecast) -> Iterator[Hint]:
    by_circuit: dict[ast.Call, list[ast.Call]] = {}
    for call in light_cone.unflagged(forecast.program) if forecast.circuits else []:
        for maker in forecast.makers(receiver(call), "Circuit")[:1]:
            by_circuit.setdefault(maker, []).append(call)
    for calls in by_circuit.values():
        if all(map(_is_local, calls)) and (width := _wide_and_shallow(forecast, receiver(calls[0]))):
            yield (
                calls[0],
                f"The full state of {width:.0f} qubits is computed, and these local observables need few of them.",
            )


def _single_entries(forecast: Forecast) -> Iterator[Hint]:
    is_wide = forecast.circuits and (forecast.width(forecast.circuits) or 0) >= FEWEST_STATE_QUBITS
    for call in amplitude.find(forecast.program) if is_wide else []:
        uses = amplitude.entries_read(forecast.variables, call)
        is_few = all(forecast.program.loops_around(x) == forecast.program.loops_around(call) for x in uses)
        if is_few and (width := _wide_and_shallow(forecast, receiver(call))):
            yield call, f"The full state of {width:.0f} qubits is computed, and only single entries of it are read."


def _keeps_paths(forecast: Forecast) -> bool:
    """Whether the script has chosen a contractor that may remember what it has searched."""
    program = forecast.program
    settings = forecast.calls("set_contractor", "set_function_contractor", "runtime_contractor")
    methods = [getattr(next(iter(arguments_of(x).values()), None), "value", None) for x in settings]
    imported = (program.qualified(x.func) for x in program.own(ast.Call))
    return any("_kernels." in name for name in imported) or not all(str(x).startswith(_NEW_SEARCH) for x in methods)


def _repeats_network(forecast: Forecast, call: ast.Call) -> bool:
    def keeps_shape(step: Step) -> bool:
        return step.kind != "loop" or not forecast.reshapes(step.node, [step.node])

    return any(Route(tuple(filter(keeps_shape, x.steps))).runs >= FEWEST_RUNS for x in forecast.eager(call, 1))


def _repeated_searches(forecast: Forecast) -> Iterator[Hint]:
    stateless = [
        x for x in forecast.methods("expectation", "expectation_ps") if "reuse=False" in map(ast.unparse, x.keywords)
    ]
    for call in forecast.methods("amplitude") + stateless:
        width = forecast.width(forecast.makers(receiver(call), "Circuit")) or 0
        if width >= FEWEST_STATE_QUBITS and _repeats_network(forecast, call) and not _keeps_paths(forecast):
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
