"""Checks for Python state that a jit reads or changes once, while it traces, and never again."""

import ast
import re
from collections.abc import Iterator

from ..effects import MAY_DRAW, draws
from ..program import arguments_of, is_call_of, walk
from ..transforms import jits_in
from .check import Check, Hint
from .forecast import Forecast, receiver
from .routes import Route

_IMPLICIT_DRAWS = ("implicit_randn", "implicit_randu", "implicit_randc")
_HOST_DRAW = re.compile(r"(numpy\.)?random\.(?!seed|default_rng|get_state|set_state)[a-z_]+")


def _frozen_optimizers(forecast: Forecast) -> Iterator[Hint]:
    for call in forecast.methods("update") if forecast.calls("optimizer") and forecast.may_be_on_jax else []:
        made = [
            x for x in forecast.origins.of(receiver(call)) if isinstance(x, ast.Call) and is_call_of(x, "optimizer")
        ]
        outside = [x for x in made if forecast.is_of_backend(x.func) and not forecast.staged(x)]
        if outside and forecast.staged(call):
            yield call, "`K.optimizer` keeps its state in Python. Under jit, every step starts from the first state."


def _is_rerun(route: Route) -> bool:
    """Whether what was traced once may run several times."""
    return route.in_python.runs > 1 or bool(route.nodes("outside", "unknown", "scan", "batch"))


def _sets_key(forecast: Forecast, call: ast.Call, route: Route, *setters: str) -> bool:
    """Whether traced code on the way seeds the generator, as from a key that it was given."""
    functions = {forecast.program.function_of(x) for x in (call, *route.nodes("call")) if forecast.staged(x)}
    return any(is_call_of(x, *setters) for x in forecast.origins.calls_from(functions))


def _frozen_draws(forecast: Forecast) -> Iterator[Hint]:
    program = forecast.program
    if program.words.isdisjoint(["jit", "pmap", "function", "scipy_interface", "scipy_optimize_interface"]):
        return
    on_host = [x for x in program.own(ast.Call) if _HOST_DRAW.fullmatch(program.qualified(x.func))]
    found = [(x, "seed") for x in on_host]
    if forecast.may_be_on_jax:
        methods = [x for x in forecast.methods(*sorted(MAY_DRAW)) if draws(program, x) and "" not in arguments_of(x)]
        sampled = [x for x in methods if forecast.makers(receiver(x), "Circuit")]
        sampled = [x for x in sampled if not is_call_of(x, "sample_expectation_ps") or "shots" in arguments_of(x)]
        sampled = [x for x in sampled if not (is_call_of(x, "perfect_sampling") and x.args)]  # its status
        found += [(x, "set_random_state") for x in forecast.calls(*_IMPLICIT_DRAWS) + sampled]
    for call, setter in found:
        routes = forecast.staged(call)
        is_rerun = len(routes) > 1 or any(map(_is_rerun, routes))
        is_fallback = any(
            ast.unparse(x.test).endswith(" None") for x in program.ancestors(call) if isinstance(x, ast.If | ast.IfExp)
        )
        if is_rerun and not is_fallback and not any(_sets_key(forecast, call, route, setter) for route in routes):
            yield call, "Under jit this draws once, while it is traced, and every call gets the same random numbers."


def _frozen_variables(forecast: Forecast) -> Iterator[Hint]:
    program, variables = forecast.program, forecast.variables if jits_in(forecast.program) else None
    if variables is None or not forecast.may_be_on_jax:
        return
    for call in (x for x in program.own(ast.Call) if program.loops_around(x)):
        for target in forecast.origins.targets(call.func):
            jits = [x for x in target.wrappers if forecast.routes.wrapping(x).kind == "jit"]
            loops = [x for x in program.loops_around(call) if isinstance(x, ast.For | ast.While)]
            loops = [x for x in loops if jits and not any(program.contains(x, jit) for jit in jits)]
            bound = {variables.of(x) for x in walk(loops, ast.Name) if isinstance(x.ctx, ast.Store)}
            for function in forecast.origins.reach([target.function]) if bound else []:
                for variable, use in variables.read_by([function]).items():
                    if variable in bound and forecast.eager(call, 2):
                        line = min(x.lineno for x in walk(loops, ast.Name) if variables.of(x) == variable)
                        yield (
                            use,
                            f"Line {line} rebinds `{variable.name}` in a loop, and the jit keeps its first value.",
                        )


def _frozen_updates(forecast: Forecast) -> Iterator[Hint]:
    program = forecast.program
    declarations: list[ast.Global | ast.Nonlocal] = [*program.own(ast.Global), *program.own(ast.Nonlocal)]
    for declared in declarations:
        function, variables = program.function_of(declared), forecast.variables
        read = variables.read_by([function])
        for name in (x for x in walk(function, ast.Name) if x.id in declared.names and isinstance(x.ctx, ast.Store)):
            variable = variables.resolve(name.id, name)
            is_outside = (
                not any(map(forecast.staged, variables.bindings[variable][:1])) or variable.scope is program.tree
            )
            if variable in read and is_outside and any(map(_is_rerun, forecast.staged(name))):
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
