"""Checks for code that is compiled too seldom, or too often."""

import ast
import itertools
from collections import Counter
from collections.abc import Iterator

from ..analysis.effects import draws, side_effect
from ..analysis.jit_sites import static_parameters
from ..analysis.library_model import SCIPY_INTERFACES, wraps
from ..analysis.program import Function, arguments_of, is_call_of, walk
from ..rules.jit import compile_once, step_jit
from ..rules.simulation.carry_state import READERS
from .call_paths import Route
from .check import Check, Hint
from .static_profile import StaticProfile, receiver

# Fewer calls of a circuit function take less time than compiling it.
FEWEST_CALLS = 20
# On NumPy a call is cheaper, and JAX has to be imported as well.
FEWEST_NUMPY_CALLS = 200
FEWEST_UPDATES = 100
FEWEST_MPS_GATES = 500


def computes_numbers(profile: StaticProfile, functions: list[Function], are_jitted: bool = False) -> bool:
    """Return whether functions do no more than turn their arguments into the results of a circuit."""
    dataflow = profile.dataflow
    results = [x for function in functions for x in dataflow.returned_by(function)]
    parts = [part for x in results for part in getattr(x, "elts", [x])]
    gives_circuit = any(profile.kind_of(origin) for part in parts for origin in dataflow.origins(part))
    calls = dataflow.calls_from(functions)
    is_read = any(is_call_of(x, *READERS) or ".measurements." in profile.program.qualified(x.func) for x in calls)
    has_gates = any(map(profile.applies_gates, calls))
    is_pure = are_jitted or not side_effect(profile.dataflow, functions, trusts_unknown=True)
    return bool(results) and not gives_circuit and is_read and has_gates and is_pure


def _places_for_jit(profile: StaticProfile, route: Route, least: int) -> list[ast.Call]:
    """Return the calls that a jit could wrap, within the innermost loop that has any, outermost first."""
    found: list[ast.Call] = []
    for at, step in enumerate(route.steps):
        outer, call = Route(route.steps[at:]), step.node
        if (found and step.kind == "loop") or outer.runs < least:
            break
        if step.kind in ("call", "solver") and isinstance(call, ast.Call):
            callee = next(iter(arguments_of(call).values())) if step.kind == "solver" else call.func
            functions = [target.function for target in profile.dataflow.targets(callee)]
            loops = [x.node for x in outer.steps if x.kind == "loop" and profile.reshapes(x.node, functions)]
            shared = Route(tuple(x for x in outer.steps if x.node not in loops))
            if shared.runs >= least and computes_numbers(profile, functions):
                found.insert(0, call)
    return found


def _reads_in_loop(profile: StaticProfile, circuit: ast.Call, route: Route, least: int) -> list[ast.Call]:
    """Return the measurements of a loop that reads the circuit itself, and so has no function to wrap."""
    loops = [x for x in route.steps if x.kind == "loop"]
    if (
        not loops
        or Route(tuple(itertools.takewhile(lambda x: not profile.reshapes(x.node, [x.node]), loops))).runs < least
    ):
        return []
    program, calls = profile.program, profile.dataflow.calls_from([loops[0].node])
    own = [x for x in calls if circuit in profile.dataflow.origins(receiver(x))]
    is_pure = any(map(profile.applies_gates, own)) and not any(draws(profile.dataflow, x) for x in own)
    return [x for x in own if is_pure and is_call_of(x, *READERS) and program.contains(loops[0].node, x)]


def _uncompiled(profile: StaticProfile, least: int) -> Iterator[ast.Call]:
    for circuit in (x for x in profile.circuits if profile.kind_of(x) != "MPSCircuit"):
        for route in profile.eager(circuit, least):
            yield from (_places_for_jit(profile, route, least) or _reads_in_loop(profile, circuit, route, least))[:1]


def is_left_uncompiled(profile: StaticProfile) -> bool:
    """Return whether the check `jit` or `backend` has a finding."""
    return any(_no_jit(profile)) or any(_on_numpy(profile))


def _stepped_mps(profile: StaticProfile) -> Iterator[Hint]:
    """Yield the outermost loop in which Python itself applies many gates to an MPS."""
    counts = Counter[ast.AST]()
    for gate in profile.operations if "MPSCircuit" in map(profile.kind_of, profile.circuits) else []:
        if "MPSCircuit" in map(profile.kind_of, profile.circuits_behind(gate)):
            for route in (x for x in profile.eager(gate, 1) if x.nodes("loop", "solver")):
                counts[route.nodes("loop", "solver")[-1]] += int(route.runs)
    for loop, count in counts.items():
        if count >= FEWEST_MPS_GATES and isinstance(loop, ast.expr | ast.stmt):
            why = "Each of these many MPS gates runs from Python, with a decomposition of its own."
            yield loop, f"{why} Once the bond dimensions are fixed, a step from tensors to tensors can be compiled."


def _no_jit(profile: StaticProfile) -> Iterator[Hint]:
    for call in _uncompiled(profile, FEWEST_CALLS) if profile.circuits and profile.backend != "numpy" else []:
        yield call, "Each of these many calls builds its circuit in Python, and runs it operation by operation."
    yield from _stepped_mps(profile) if profile.backend != "numpy" else []


def _on_numpy(profile: StaticProfile) -> Iterator[Hint]:
    for call in _uncompiled(profile, FEWEST_NUMPY_CALLS) if profile.circuits and profile.backend == "numpy" else []:
        yield call, "The NumPy back end compiles nothing, so each of these many calls builds its circuit anew."
    yield from _stepped_mps(profile) if profile.backend == "numpy" else []


def _is_new_function(profile: StaticProfile, made: ast.expr) -> bool:
    """Return whether a jit gets a new function each time; a second `jit(f)` of the same f costs little."""
    program = profile.program
    if isinstance(program.parents[made], ast.FunctionDef):
        return True
    inner = [x for value in getattr(made, "args", [])[:1] for x in profile.dataflow.origins(value)]
    fresh = [x for x in inner if wraps(x) or isinstance(x, ast.FunctionDef)]
    return any(program.function_of(x) is not program.tree or program.loops_around(x) for x in fresh)


def _is_guarded(profile: StaticProfile, made: ast.expr) -> bool:
    """Return whether a jit is built under a test such as `if key not in cache:`."""
    held = profile.dataflow.written_by([profile.program.statement_of(made)])
    tests = [x.test for x in profile.program.ancestors(made) if isinstance(x, ast.If)]
    return not held.isdisjoint(profile.dataflow.read_by(tests))


def _swept_static(profile: StaticProfile, made: ast.expr, function: Function) -> str:
    """Return a static parameter that a loop gives one real number after another, or ""."""
    dataflow, parameters = profile.dataflow, function.args.args
    static = static_parameters(made, [x.arg for x in parameters])
    for parameter in (x for x in parameters if x.arg in static):
        swept = [getattr(profile.program.parents[x], "iter", None) for x in dataflow.origins(parameter)]
        values = [x for items in swept if items for x in dataflow.ingredients(items)]
        if any(is_call_of(x, "linspace") or isinstance(getattr(x, "value", None), float) for x in values):
            return parameter.arg
    return ""


def _recompiled(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    for made in [*compile_once.find(program), *profile.calls(*SCIPY_INTERFACES)]:
        parent = program.parents[made]
        functions = [parent] if isinstance(parent, Function) else [x.function for x in profile.dataflow.targets(made)]
        if len(functions) != 1 or profile.routes.wrapping(made).kind != "jit":
            continue
        loops = [x for route in profile.eager(made, 2) for x in route.steps if x.kind == "loop" and x.times >= 2]
        is_swept = any(not profile.reshapes(x.node, functions) for x in loops)
        if is_swept and _is_new_function(profile, made) and not _is_guarded(profile, made):
            yield made, "A loop builds this jit again and again, and each new one is traced and compiled anew."
        elif name := _swept_static(profile, made, functions[0]):
            yield made, f"`{name}` is static, and a loop sweeps it, so each of its values is traced and compiled anew."


def _eager_updates(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    if not (profile.methods("update") and any(name.startswith("optax") for name in program.imports.values())):
        return
    for gradient in step_jit.find(program):
        step = step_jit.step_from(profile.dataflow, gradient)
        updates = [x for x in walk(step.statements[1:] if step else [], ast.Call) if x in profile.methods("update")]
        for update in updates[:1]:
            if not profile.dataflow.targets(update.func) and profile.eager(update, FEWEST_UPDATES):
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
