"""Checks for code that is compiled too seldom, too often, or at too great a length."""

import ast
from collections.abc import Iterator

from .. import compile_once, jit, parameter_blocks, scan_layers, step_jit
from ..carry_state import READERS
from ..drop_in import MOST_QUBITS
from ..effects import jumps, side_effect
from ..gate_calls import gate_of, matrix_of
from ..program import Function, arguments_of, is_call_of, last_name, walk
from ..transforms import static_parameters
from ..variables import wraps
from .check import Check, Hint
from .forecast import Forecast, receiver
from .routes import Route

# Fewer calls of a circuit function take less time than compiling it.
FEWEST_CALLS = 20
# On NumPy a call is cheaper, and JAX has to be imported as well.
FEWEST_NUMPY_CALLS = 200
FEWEST_UPDATES = 50
FEWEST_LAYERS = 4
FEWEST_EXPONENTIALS = 6


def computes_numbers(forecast: Forecast, functions: list[Function]) -> bool:
    """Whether functions do no more than turn their arguments into the results of a circuit."""
    origins = forecast.origins
    results = [x for function in functions for x in origins.returned_by(function)]
    parts = [part for x in results for part in getattr(x, "elts", [x])]
    gives_circuit = any(forecast.kind_of(origin) for part in parts for origin in origins.of(part))
    calls = origins.calls_from(functions)
    is_read = any(is_call_of(x, *READERS) or ".measurements." in forecast.program.qualified(x.func) for x in calls)
    has_gates = any(map(forecast.applies_gates, calls))
    return (
        bool(results) and not gives_circuit and is_read and has_gates and not side_effect(forecast.variables, functions)
    )


def _places_for_jit(forecast: Forecast, route: Route, least: int) -> list[ast.Call]:
    """The suitable calls within the innermost loop that has any, outermost first."""
    found: list[ast.Call] = []
    for at, step in enumerate(route.steps):
        outer, call = Route(route.steps[at:]), step.node
        if (found and step.kind == "loop") or outer.runs < least:
            break
        if step.kind in ("call", "solver") and isinstance(call, ast.Call):
            callee = call.args[0] if step.kind == "solver" else call.func
            functions = [target.function for target in forecast.origins.targets(callee)]
            loops = [x.node for x in outer.steps if x.kind == "loop" and forecast.reshapes(x.node, functions)]
            shared = Route(tuple(x for x in outer.steps if x.node not in loops))
            if shared.runs >= least and computes_numbers(forecast, functions):
                found.insert(0, call)
    return found


def _uncompiled(forecast: Forecast, least: int) -> list[ast.Call]:
    circuits = [x for x in forecast.circuits if forecast.kind_of(x) != "MPSCircuit"]
    choices = [_places_for_jit(forecast, route, least) for x in circuits for route in forecast.eager(x, least)]
    possible = set(jit.find(forecast.program) if any(choices) else [])
    return [call for calls in choices for call in [x for x in calls if x in possible][:1]]


def _no_jit(forecast: Forecast) -> Iterator[Hint]:
    for call in _uncompiled(forecast, FEWEST_CALLS) if forecast.circuits and forecast.backend != "numpy" else []:
        yield call, "Each of these many calls builds its circuit in Python, and runs it operation by operation."


def _on_numpy(forecast: Forecast) -> Iterator[Hint]:
    for call in _uncompiled(forecast, FEWEST_NUMPY_CALLS) if forecast.circuits and forecast.backend == "numpy" else []:
        yield call, "The NumPy back end compiles nothing, so each of these many calls builds its circuit anew."


def _is_new_function(forecast: Forecast, made: ast.expr) -> bool:
    """JAX keeps its traces by function, so a second `jit(f)` of the very same f costs little."""
    program = forecast.program
    if isinstance(program.parents[made], ast.FunctionDef):
        return True
    inner = [x for value in getattr(made, "args", [])[:1] for x in forecast.origins.of(value)]
    fresh = [x for x in inner if wraps(x) or isinstance(x, ast.FunctionDef)]
    return any(program.function_of(x) is not program.tree or program.loops_around(x) for x in fresh)


def _is_guarded(forecast: Forecast, made: ast.expr) -> bool:
    """As in `if key not in cache:`."""
    held = forecast.variables.written_by([forecast.program.statement_of(made)])
    tests = [x.test for x in forecast.program.ancestors(made) if isinstance(x, ast.If)]
    return not held.isdisjoint(forecast.variables.read_by(tests))


def _swept_static(forecast: Forecast, made: ast.expr, function: Function) -> str:
    """A static parameter that a loop gives one real number after another."""
    origins, parameters = forecast.origins, function.args.args
    static = static_parameters(made, [x.arg for x in parameters])
    for parameter in (x for x in parameters if x.arg in static):
        swept = [getattr(forecast.program.parents[x], "iter", None) for x in origins.of(parameter)]
        values = [x for items in swept if items for x in origins.ingredients(items)]
        if any(is_call_of(x, "linspace") or isinstance(getattr(x, "value", None), float) for x in values):
            return parameter.arg
    return ""


def _recompiled(forecast: Forecast) -> Iterator[Hint]:
    program = forecast.program
    for made in compile_once.find(program):
        parent = program.parents[made]
        functions = [parent] if isinstance(parent, Function) else [x.function for x in forecast.origins.targets(made)]
        if len(functions) != 1 or forecast.routes.wrapping(made).kind != "jit":
            continue
        loops = [x for route in forecast.eager(made, 2) for x in route.steps if x.kind == "loop" and x.times >= 2]
        is_swept = any(not forecast.reshapes(x.node, functions) for x in loops)
        if is_swept and _is_new_function(forecast, made) and not _is_guarded(forecast, made):
            yield made, "A loop builds this jit again and again, and each new one is traced and compiled anew."
        elif name := _swept_static(forecast, made, functions[0]):
            yield made, f"`{name}` is static, and a loop sweeps it, so each of its values is traced and compiled anew."


def _eager_updates(forecast: Forecast) -> Iterator[Hint]:
    program = forecast.program
    if not (forecast.methods("update") and any(name.startswith("optax") for name in program.imports.values())):
        return
    for gradient in step_jit.find(program):
        step = step_jit.step_from(forecast.variables, gradient)
        updates = [x for x in walk(step.statements[1:] if step else [], ast.Call) if x in forecast.methods("update")]
        for update in updates[:1]:
            if not forecast.origins.targets(update.func) and forecast.eager(update, FEWEST_UPDATES):
                yield update, "Outside jit, the optimizer dispatches each of its small operations on every step."


def _are_layers(forecast: Forecast, loop: ast.For) -> bool:
    """Whether each trip adds several gates, on the same qubits, to one circuit."""
    program, calls = forecast.program, forecast.origins.calls_from(loop.body)
    gates = [x for x in calls if forecast.applies_gates(x)]
    if not gates or not all(forecast.may_be_plain(receiver(x)) for x in gates):
        return False
    makers = {x for gate in gates for x in forecast.makers(receiver(gate), "Circuit")}
    renewed = makers.intersection(calls)
    changed = forecast.variables.written_by(loop.body)
    inputs = [arguments_of(x).get("inputs") for x in renewed if program.contains(loop, x)]
    if renewed and not any(x and forecast.variables.of(x) in changed for x in inputs):
        return False  # a circuit of its own for each trip
    is_wide = any(
        not gate_of(program, x) or walk(x.args, ast.Call) or program.loops_around(x)[:1] != [loop] for x in gates
    )
    is_plain = not (
        jumps(loop.body) or side_effect(forecast.variables, loop.body) or forecast.reshapes(loop, loop.body)
    )
    return is_wide and is_plain and (forecast.width(makers) or 0) <= MOST_QUBITS


def _unrolled(forecast: Forecast) -> Iterator[Hint]:
    found: list[ast.AST] = []
    for loop in scan_layers.find(forecast.program) if forecast.gates else []:
        layers = forecast.amounts.trips(loop)
        if (layers is None or layers >= FEWEST_LAYERS) and forecast.staged(loop) and _are_layers(forecast, loop):
            if not any(forecast.program.contains(outer, loop) for outer in found):
                count = f"its {layers:.0f} equal layers" if layers else "its equal layers"
                yield loop, f"Under jit this loop is unrolled, so each of {count} is traced and compiled."
            found.append(loop)


def _traced_often(forecast: Forecast, call: ast.Call, least: int) -> bool:
    return any(route.in_trace.runs >= least for route in forecast.staged(call))


def _is_common_gate(forecast: Forecast, gate: ast.Call, least: int) -> bool:
    return _traced_often(forecast, gate, least) and forecast.may_be_plain(receiver(gate))


def _takes_exponential(forecast: Forecast, gate: ast.Call) -> bool:
    if matrix := matrix_of(forecast.program, gate):
        made = [x for x in forecast.origins.of(matrix) if isinstance(x, ast.Call) and is_call_of(x, "expm")]
        on_device = [x for x in made if not forecast.program.qualified(x.func).startswith("scipy.")]
        return any(_traced_often(forecast, x, FEWEST_EXPONENTIALS) for x in on_device)
    return gate_of(forecast.program, gate) in ("su4", "exp")


def _exponential_gates(forecast: Forecast) -> Iterator[Hint]:
    for gate in forecast.gates:
        if _takes_exponential(forecast, gate) and _is_common_gate(forecast, gate, FEWEST_EXPONENTIALS):
            yield gate, "Each of these gates takes a matrix exponential of its own, which is slow to compile."


def _is_differentiated(forecast: Forecast, node: ast.AST) -> bool:
    wrappers = [x for route in forecast.staged(node) for x in route.nodes("transform", "batch", "jit")]
    return any(parameter_blocks.GRADIENTS.search(last_name(getattr(x, "func", x))) for x in wrappers)


def _counted_slices(forecast: Forecast) -> Iterator[Hint]:
    program = forecast.program
    has_counter = any(isinstance(x.target, ast.Name) and program.loops_around(x) for x in program.own(ast.AugAssign))
    for uses in parameter_blocks.sliced(forecast.variables).values() if has_counter and forecast.gates else []:
        for use in uses:
            index = getattr(program.parents[use], "slice", use)
            counters = [x for name in walk(index, ast.Name) for x in forecast.origins.bindings(name)]
            gates = [x for x in walk(program.statement_of(use), ast.Call) if gate_of(program, x)]
            is_counted = any(isinstance(program.parents[x], ast.AugAssign) for x in counters)
            is_many = any(_is_common_gate(forecast, x, parameter_blocks.FEWEST_ROTATIONS) for x in gates)
            if is_counted and is_many and forecast.may_be_on_jax and _is_differentiated(forecast, use):
                yield use, f"`{use.id}` is sliced for each gate, and the gradient of each slice is a padded copy of it."
                break


CHECKS = (
    Check(
        "jit",
        "A hot circuit function has no jit.",
        "Wrap it in `K.jit` once, before the loop and around any gradient. Convert its result to NumPy outside.",
        _no_jit,
        alternatives=("scan_layers",),
    ),
    Check(
        "backend",
        "A hot circuit function runs on the NumPy back end.",
        'Call `tc.set_backend("jax")`, and wrap the function in `K.jit` once, before the loop.',
        _on_numpy,
    ),
    Check(
        "compile_once",
        "A jit is rebuilt or retraced in a loop.",
        "Build the jit once, outside the loop, and pass what changes as a traced argument.",
        _recompiled,
    ),
    Check(
        "step_jit",
        "An optimizer's update runs outside jit.",
        "Jit one step that takes the gradient and applies the optax update, with the state passed in and out.",
        _eager_updates,
    ),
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
