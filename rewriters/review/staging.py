"""Checks for code that is compiled too seldom, or too often."""

import ast
import itertools
from collections.abc import Iterator

from .. import compile_once, step_jit
from ..carry_state import READERS
from ..effects import draws, side_effect
from ..program import Function, arguments_of, is_call_of, walk
from ..transforms import static_parameters
from ..variables import wraps
from .check import Check, Hint
from .forecast import Forecast, receiver
from .routes import Route

# Fewer calls of a circuit function take less time than compiling it.
FEWEST_CALLS = 20
# On NumPy a call is cheaper, and JAX has to be imported as well.
FEWEST_NUMPY_CALLS = 200
FEWEST_UPDATES = 100


def computes_numbers(forecast: Forecast, functions: list[Function], are_jitted: bool = False) -> bool:
    """Whether functions do no more than turn their arguments into the results of a circuit."""
    origins = forecast.origins
    results = [x for function in functions for x in origins.returned_by(function)]
    parts = [part for x in results for part in getattr(x, "elts", [x])]
    gives_circuit = any(forecast.kind_of(origin) for part in parts for origin in origins.of(part))
    calls = origins.calls_from(functions)
    is_read = any(is_call_of(x, *READERS) or ".measurements." in forecast.program.qualified(x.func) for x in calls)
    has_gates = any(map(forecast.applies_gates, calls))
    is_pure = are_jitted or not side_effect(forecast.variables, functions)
    return bool(results) and not gives_circuit and is_read and has_gates and is_pure


def _places_for_jit(forecast: Forecast, route: Route, least: int) -> list[ast.Call]:
    """The suitable calls within the innermost loop that has any, outermost first."""
    found: list[ast.Call] = []
    for at, step in enumerate(route.steps):
        outer, call = Route(route.steps[at:]), step.node
        if (found and step.kind == "loop") or outer.runs < least:
            break
        if step.kind in ("call", "solver") and isinstance(call, ast.Call):
            callee = next(iter(arguments_of(call).values())) if step.kind == "solver" else call.func
            functions = [target.function for target in forecast.origins.targets(callee)]
            loops = [x.node for x in outer.steps if x.kind == "loop" and forecast.reshapes(x.node, functions)]
            shared = Route(tuple(x for x in outer.steps if x.node not in loops))
            if shared.runs >= least and computes_numbers(forecast, functions):
                found.insert(0, call)
    return found


def _reads_in_loop(forecast: Forecast, circuit: ast.Call, route: Route, least: int) -> list[ast.Call]:
    """Where a loop has no function to wrap, since it reads the circuit itself."""
    loops = [x for x in route.steps if x.kind == "loop"]
    if (
        not loops
        or Route(tuple(itertools.takewhile(lambda x: not forecast.reshapes(x.node, [x.node]), loops))).runs < least
    ):
        return []
    program, calls = forecast.program, forecast.origins.calls_from([loops[0].node])
    own = [x for x in calls if circuit in forecast.origins.of(receiver(x))]
    is_pure = any(map(forecast.applies_gates, own)) and not any(draws(program, x) for x in own)
    return [x for x in own if is_pure and is_call_of(x, *READERS) and program.contains(loops[0].node, x)]


def _uncompiled(forecast: Forecast, least: int) -> Iterator[ast.Call]:
    for circuit in (x for x in forecast.circuits if forecast.kind_of(x) != "MPSCircuit"):
        for route in forecast.eager(circuit, least):
            yield from (_places_for_jit(forecast, route, least) or _reads_in_loop(forecast, circuit, route, least))[:1]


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
    for made in [*compile_once.find(program), *forecast.calls("scipy_interface", "scipy_optimize_interface")]:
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


CHECKS = (
    Check(
        "jit",
        "A hot circuit function has no jit.",
        "Build and read the circuit in one function. Wrap that, with any gradient, in `K.jit` before the loop.",
        _no_jit,
        alternatives=("scan_layers", "compiler"),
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
)
