"""Checks for code that runs without an error, and does not do what it seems to."""

import ast
import itertools
import re
from collections.abc import Iterator

from ..analysis.jit_sites import jits_in
from ..analysis.library_model import EXPECTATIONS
from ..analysis.program import arguments_of, is_call_of, last_name, position, walk
from .check import Check, Hint
from .static_profile import StaticProfile, receiver

# `jit_compile` is meant for the other back ends.
_FORWARDED = ("f", "static_argnums", "jit_compile", None)
_CLOCKS = ("time.time", "time.perf_counter", "time.monotonic", "timeit.default_timer")
_NOT_UNITARY = re.compile(r"post_?select.*|mid_measure.*|cond_measure.*|general_kraus|.*damping|reset|thermal.*")
_NONLINEAR = "abs absolute square power log exp sqrt norm tanh sigmoid relu".split()
_SETTERS = {"backend": "set_backend"} | dict.fromkeys(["dtypestr", "rdtypestr", "idtypestr", "npdtype"], "set_dtype")


def _dropped_options(profile: StaticProfile) -> Iterator[Hint]:
    partials = [x for x in profile.calls("partial") if "jit" in map(last_name, x.args[:1])]
    for jit in dict.fromkeys([*jits_in(profile.program), *partials]):
        dropped = [f"`{x.arg}`" for x in getattr(jit, "keywords", []) if x.arg not in _FORWARDED]
        if (
            dropped
            and isinstance(jit, ast.Call)
            and profile.dataflow.backend_method(jit.args[0] if jit in partials else jit.func)
        ):
            yield jit, f"TensorCircuit's `jit` passes on only `static_argnums`, and drops {' and '.join(dropped)}."


def _axes_for_argnums(profile: StaticProfile) -> Iterator[Hint]:
    for call in profile.calls("vmap"):
        given = arguments_of(call)
        listed = getattr(given.get("1", given.get("vectorized_argnums")), "elts", [])
        numbers = [x.value for x in listed if isinstance(x, ast.Constant)]
        are_axes = (
            None in numbers or len(set(numbers)) < len(numbers) or not given.keys().isdisjoint(["in_axes", "out_axes"])
        )
        if are_axes and profile.dataflow.backend_method(call.func):
            yield call, "TensorCircuit's `vmap` takes the positions of the batched arguments, and these are JAX's axes."


def _wrong_light_cones(profile: StaticProfile) -> Iterator[Hint]:
    for call in profile.methods(*EXPECTATIONS):
        if "enable_lightcone=True" not in map(ast.unparse, call.keywords):
            continue
        makers = profile.makers(receiver(call), "Circuit")
        methods = [x for x in profile.program.own(ast.Call) if isinstance(x.func, ast.Attribute)]
        own = [x for x in methods if not set(makers).isdisjoint(profile.dataflow.origins(receiver(x)))]
        angles = [x.value for gate in own for x in gate.keywords if x.arg == "theta"]
        causes = [f"`{last_name(x.func)}`" for x in own if _NOT_UNITARY.fullmatch(last_name(x.func))]
        causes += ["a complex angle" for x in walk(angles, ast.Constant) if isinstance(x.value, complex)]
        causes += ["`inputs=`" for x in makers if "inputs" in arguments_of(x)]
        if causes:
            yield call, f"A light cone needs unitary gates on the default input, and this circuit has {causes[0]}."


def _is_nonlinear(profile: StaticProfile, operation: ast.expr) -> bool:
    functions: list[ast.AST] = [target.function for target in profile.dataflow.targets(operation)]
    code = functions or [operation]
    powers = [x for x in walk(code, ast.BinOp) if isinstance(x.op, ast.Pow)]
    named = [x for x in walk(code, ast.Call) if is_call_of(x, *_NONLINEAR)]
    parameters = set(walk(code, ast.arg))
    of_slice = any(parameters.intersection(profile.dataflow.ingredients(x)) for x in [*powers, *named])
    return of_slice or last_name(operation) in _NONLINEAR


def _losses_by_slice(profile: StaticProfile) -> Iterator[Hint]:
    for call in (
        profile.methods("value", "grad", "value_and_grad") if "DistributedContractor" in profile.program.words else []
    ):
        given, made = arguments_of(call), profile.dataflow.origins(receiver(call))
        operation = given.get("op", given.get("1"))
        is_sliced = any("DistributedContractor" in ast.unparse(x.func) for x in made if isinstance(x, ast.Call))
        if is_sliced and operation and _is_nonlinear(profile, operation):
            yield call, "`op` is applied to each slice before they are summed, which is wrong unless it is linear."


def _lost_precision(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    enabling = [x for x in profile.calls("update") if [*map(ast.unparse, x.args)] == ["'jax_enable_x64'", "True"]]
    for call in profile.calls("set_dtype"):
        is_single = [*map(ast.unparse, arguments_of(call).values())] in ([], ["'complex64'"], ["'float32'"])
        block = program.block_of(program.statement_of(call))
        earlier = [x for x in enabling if position(x) < position(call) and program.statement_of(x) in block]
        if is_single and earlier and not any(position(x) > position(call) for x in enabling):
            yield call, f"This turns off the `jax_enable_x64` of line {earlier[-1].lineno} again, for all of JAX."


def _stale_settings(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    for statement in program.tree.body if profile.calls("set_backend", "set_dtype") else []:
        if isinstance(statement, ast.ImportFrom) and not statement.level:
            copies = {x.asname or x.name: f"{statement.module}.{x.name}" for x in statement.names}
        elif isinstance(statement, ast.Assign):
            copies = {last_name(statement.targets[0]): program.qualified(statement.value)}
        else:
            continue
        for name, source in copies.items():
            setter = _SETTERS.get(source.rpartition(".")[2], "") if source.startswith("tensorcircuit.") else ""
            settings = profile.calls(setter) if setter else []
            if not settings or any(position(x) < position(statement) for x in settings):
                continue
            variable = profile.dataflow.resolve(name, statement)
            is_used = variable in profile.dataflow.read_by(program.tree.body)
            if is_used and len(profile.dataflow.bindings[variable]) == 1:
                yield (
                    statement,
                    f"`{name}` is a copy from before `{setter}` at line {settings[0].lineno}, and keeps the old value.",
                )


def _starts_work(profile: StaticProfile, statement: ast.stmt) -> bool:
    """Return whether a statement only calls a function whose outermost wrapper is JAX's jit."""
    call = getattr(statement, "value", None)
    targets = profile.dataflow.targets(call.func) if isinstance(call, ast.Call) else []
    outermost = [profile.routes.wrapping(x) for target in targets for x in target.wrappers[-1:]]
    are_jits = [x.kind == "jit" and "interface" not in ast.unparse(x.node) for x in outermost]
    return len(targets) == sum(are_jits) > 0 and not profile.staged(statement)


def _may_wait(profile: StaticProfile, statement: ast.stmt, clock: ast.Call) -> bool:
    """Return whether a statement may need an array's value before it reads the clock."""
    earlier = [x for x in walk(statement, ast.expr) if position(x) < position(clock)]
    done = [x for x in earlier if not profile.program.contains(x, clock)]
    calls = [x for x in done if isinstance(x, ast.Call)]
    is_lazy = all(profile.dataflow.backend_method(x.func) and last_name(x.func) not in ("numpy", "item") for x in calls)
    return not is_lazy or any(isinstance(x, ast.FormattedValue | ast.BinOp | ast.Compare) for x in done)


def _early_clocks(profile: StaticProfile) -> Iterator[Hint]:
    program = profile.program
    clocks = [x for x in program.own(ast.Call) if program.qualified(x.func) in _CLOCKS]
    for start, stop in itertools.pairwise(clocks) if clocks and profile.backend == "jax" else []:
        first, last = program.statement_of(start), program.statement_of(stop)
        block = program.block_of(last)
        timed = block[block.index(first) + 1 : block.index(last)] if first in block else []
        if timed and _starts_work(profile, timed[-1]) and not _may_wait(profile, last, stop):
            line = timed[-1].lineno
            yield (
                stop,
                f"The jitted call at line {line} returns before its work is done, so this may time only its start.",
            )


CHECKS = (
    Check(
        "dropped_jit_option",
        "`K.jit` is given an option that it drops.",
        "Use `static_argnums`, or call `jax.jit` itself.",
        _dropped_options,
        "trap",
    ),
    Check(
        "vmap_axes",
        "`K.vmap` is given JAX's axes.",
        "List the positions of the batched arguments in `vectorized_argnums`, or call `jax.vmap` itself.",
        _axes_for_argnums,
        "trap",
    ),
    Check(
        "wrong_light_cone",
        "`enable_lightcone=True` is used on a circuit for which it may be wrong.",
        "Remove `enable_lightcone=True`.",
        _wrong_light_cones,
        "trap",
    ),
    Check(
        "sliced_loss",
        "A `DistributedContractor` is given a nonlinear `op`.",
        "Keep `op` linear, and apply the rest of the loss to the summed result.",
        _losses_by_slice,
        "trap",
    ),
    Check(
        "lost_x64",
        "`set_dtype` turns JAX's double precision off again.",
        'Call `tc.set_dtype("complex128")`, or turn `jax_enable_x64` on after this call.',
        _lost_precision,
        "trap",
    ),
    Check(
        "stale_setting",
        "The back end or the dtype is copied before it is set.",
        "Read `tc.backend` or `tc.dtypestr` where it is used, or copy it after it is set.",
        _stale_settings,
        "trap",
    ),
    Check(
        "early_clock",
        "The clock is read before a jitted call has finished.",
        "Call `jax.block_until_ready` on the result first.",
        _early_clocks,
        "trap",
    ),
)
