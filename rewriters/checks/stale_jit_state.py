"""Checks for Python state that a jit reads or changes once, while it traces, and never again."""

import ast
import re
from collections.abc import Iterator

from ..analysis.effects import draws
from ..analysis.jit_sites import jits_in
from ..analysis.library_effects import DRAWING_METHODS
from ..analysis.library_model import SCIPY_INTERFACES
from ..analysis.program import arguments_of, is_call_of, walk
from .call_paths import Route
from .check import Check, Hint
from .static_profile import StaticProfile, receiver

_IMPLICIT_DRAWS = ("implicit_randn", "implicit_randu", "implicit_randc")
_HOST_DRAW = re.compile(r"(numpy\.)?random\.(?!seed|default_rng|get_state|set_state)[a-z_]+")


def _frozen_optimizers(profile: StaticProfile) -> Iterator[Hint]:
    for call in profile.methods("update") if profile.calls("optimizer") and profile.may_be_on_jax else []:
        made = [
            x
            for x in profile.dataflow.origins(receiver(call))
            if isinstance(x, ast.Call) and is_call_of(x, "optimizer")
        ]
        outside = [x for x in made if profile.dataflow.backend_method(x.func) and not profile.staged(x)]
        if outside and profile.staged(call):
            yield call, "`K.optimizer` keeps its state in Python. Under jit, every step starts from the first state."


def _is_rerun(route: Route) -> bool:
    """Return whether what was traced once on a route may run several times."""
    return route.in_python.runs > 1 or bool(route.nodes("outside", "unknown", "scan", "batch"))


def _sets_key(profile: StaticProfile, call: ast.Call, route: Route, *setters: str) -> bool:
    """Return whether traced code on the route seeds the generator, as from a key that it was given."""
    functions = {profile.program.function_of(x) for x in (call, *route.nodes("call")) if profile.staged(x)}
    return any(is_call_of(x, *setters) for x in profile.dataflow.calls_from(functions))


def _frozen_draws(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    if program.words.isdisjoint(["jit", "pmap", "function", *SCIPY_INTERFACES]):
        return
    on_host = [x for x in program.own(ast.Call) if _HOST_DRAW.fullmatch(program.qualified(x.func))]
    found = [(x, "seed") for x in on_host]
    if profile.may_be_on_jax:
        methods = [
            x
            for x in profile.methods(*sorted(DRAWING_METHODS))
            if draws(profile.dataflow, x) and "" not in arguments_of(x)
        ]
        sampled = [x for x in methods if profile.makers(receiver(x), "Circuit")]
        sampled = [x for x in sampled if not is_call_of(x, "sample_expectation_ps") or "shots" in arguments_of(x)]
        sampled = [x for x in sampled if not (is_call_of(x, "perfect_sampling") and x.args)]  # its status
        found += [(x, "set_random_state") for x in profile.calls(*_IMPLICIT_DRAWS) + sampled]
    for call, setter in found:
        routes = profile.staged(call)
        is_rerun = len(routes) > 1 or any(map(_is_rerun, routes))
        is_fallback = any(
            ast.unparse(x.test).endswith(" None") for x in program.ancestors(call) if isinstance(x, ast.If | ast.IfExp)
        )
        if is_rerun and not is_fallback and not any(_sets_key(profile, call, route, setter) for route in routes):
            yield call, "Under jit this draws once, while it is traced, and every call gets the same random numbers."


def _frozen_variables(profile: StaticProfile) -> Iterator[Hint]:
    if not (jits_in(profile.program) and profile.may_be_on_jax):
        return
    program, dataflow = profile.program, profile.dataflow
    for call in (x for x in program.own(ast.Call) if program.loops_around(x)):
        for target in profile.dataflow.targets(call.func):
            jits = [x for x in target.wrappers if profile.routes.wrapping(x).kind == "jit"]
            loops = [x for x in program.loops_around(call) if isinstance(x, ast.For | ast.While)]
            loops = [x for x in loops if jits and not any(program.contains(x, jit) for jit in jits)]
            bound = {dataflow.variable_of(x) for x in walk(loops, ast.Name) if isinstance(x.ctx, ast.Store)}
            for function in profile.dataflow.call_tree([target.function]) if bound else []:
                for variable, use in dataflow.read_by([function]).items():
                    if variable in bound and profile.eager(call, 2):
                        line = min(x.lineno for x in walk(loops, ast.Name) if dataflow.variable_of(x) == variable)
                        yield (
                            use,
                            f"Line {line} rebinds `{variable.name}` in a loop, and the jit keeps its first value.",
                        )


def _frozen_updates(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    declarations: list[ast.Global | ast.Nonlocal] = [*program.own(ast.Global), *program.own(ast.Nonlocal)]
    for declared in declarations:
        function, dataflow = program.function_of(declared), profile.dataflow
        read = dataflow.read_by([function])
        for name in (x for x in walk(function, ast.Name) if x.id in declared.names and isinstance(x.ctx, ast.Store)):
            variable = dataflow.resolve(name.id, name)
            is_outside = not any(map(profile.staged, dataflow.bindings[variable][:1])) or variable.scope is program.tree
            if variable in read and is_outside and any(map(_is_rerun, profile.staged(name))):
                yield name, f"Under jit `{name.id}` is advanced once, while it is traced, and not by each call."


CHECKS = (
    Check(
        "frozen_optimizer",
        "A `K.optimizer` is updated under jit.",
        "Use optax directly, and pass its state into and out of the jitted step.",
        _frozen_optimizers,
        "trap",
    ),
    Check(
        "frozen_random",
        "Random numbers are drawn from a global generator under jit.",
        "Draw them outside and pass them in, as an argument or `status`; or pass a key for `K.set_random_state`.",
        _frozen_draws,
        "trap",
    ),
    Check(
        "frozen_variable",
        "A jitted function reads a variable that a loop rebinds.",
        "Pass the value as an argument.",
        _frozen_variables,
        "trap",
    ),
    Check(
        "frozen_update",
        "A jitted function advances a global, such as a random key.",
        "Advance it outside, and pass it in. `scipy_interface` compiles too, unless it is given `jit=False`.",
        _frozen_updates,
        "trap",
    ),
)
