"""Lets the jits of a circuit that keeps changing share their compiled programs.

Each new jit is traced, as it is by JAX. To the native engine a circuit is a table, and that table is passed to the
program as an argument, along with the other constants. So circuits with as many angles share one program.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..arrays import is_tracing
from ..engines.native.operation import CALL
from ..jaxprs import JITS, calling
from ..library_versions import jaxprs_in
from .program_cache import bodies_of, evaluate, program_for, structure_of, with_bodies

Function = Callable[..., Any]

# No program here is ever differentiated, so a function with a derivative of its own is a plain call.
_CALLS = dict.fromkeys(JITS, "jaxpr") | dict.fromkeys(["custom_jvp_call", "custom_vjp_call"], "call_jaxpr")


def _uses_engine(equation: Any) -> bool:
    inner = (x for jaxpr in jaxprs_in(equation.params) for x in jaxpr.eqns)
    return equation.primitive is CALL or any(map(_uses_engine, inner))


def _with_tables(closed: Any, *arguments: Any) -> list[Any]:
    """Evaluate a jaxpr with the engine's operations written out, so that their tables are constants of the trace."""

    def written_out(equation: Any) -> Any:
        params = equation.params
        if equation.primitive is CALL:
            run = jax.make_jaxpr(functools.partial(params["operation"].run, params["depth"]))
            return calling(equation, lambda *operands: _with_tables(run(*operands), *operands))
        if not _uses_engine(equation):
            return equation
        if bodies := bodies_of(equation):
            return with_bodies(equation, [functools.partial(_with_tables, body) for body in bodies])
        inner = params.get(_CALLS.get(equation.primitive.name))
        return calling(equation, functools.partial(_with_tables, inner)) if inner else equation

    jaxpr = closed.jaxpr.replace(eqns=list(map(written_out, closed.jaxpr.eqns)))
    return list(jax.core.eval_jaxpr(jaxpr, closed.consts, *arguments))


def _bytes_of_scalar(number: Any) -> bytes | None:
    return np.asarray(number).tobytes() if not number.ndim and isinstance(number.dtype, np.dtype) else None


class _Program:
    """Serves the jaxprs of one structure. A scalar is built into it, until a jaxpr comes with another value."""

    def __init__(self, closed: Any, numbers: list[Any]) -> None:
        self.closed, self.numbers = closed, numbers
        self.scalars = list(map(_bytes_of_scalar, numbers))
        self.passed: list[int] = []
        self.jitted: Function | None = None

    def bound_to(self, numbers: list[Any]) -> Function:
        differing = (at for at, x in enumerate(self.scalars) if x is None or x != _bytes_of_scalar(numbers[at]))
        passed = sorted({*self.passed, *differing})
        if self.jitted is None or passed != self.passed:

            def run(given: Sequence[Any], *arguments: Any) -> list[Any]:
                own = dict(enumerate(self.numbers)) | dict(zip(passed, given, strict=True))
                return evaluate(self.closed, list(own.values()), *arguments)

            self.passed, self.jitted = passed, jax.jit(run)
        return functools.partial(self.jitted, jax.device_put([numbers[at] for at in passed]))


def _shared(function: Function, leaves: Sequence[Any]) -> Function:
    """Return what computes the same as a function that only calls a jit, on arguments like these."""
    outer, shapes = jax.make_jaxpr(function, return_shape=True)(*leaves)
    calls = outer.jaxpr.eqns
    if outer.effects or [x.primitive.name in JITS for x in calls] != [True]:
        return function
    inlined = calling(calls[0], functools.partial(_with_tables, calls[0].params["jaxpr"]))
    evaluated = functools.partial(jax.core.eval_jaxpr, outer.jaxpr.replace(eqns=[inlined]), outer.consts)
    closed, numbers = jax.make_jaxpr(evaluated)(*leaves), list[Any]()
    key = shared_programs, structure_of(closed, numbers)
    program, results = program_for(key, lambda: _Program(closed, numbers)).bound_to(numbers), jax.tree.structure(shapes)
    return lambda *values: results.unflatten(program(*values))


def _static(jitted: Function, positions: Any, names: Any) -> tuple[set[int], set[str]]:
    """As in JAX, a static argument may be passed either way, unless both lists are given."""
    own = set(np.atleast_1d(() if positions is None else positions).tolist())
    named = {names} if isinstance(names, str) else set(names or ())
    if (own or named) and (positions is None or names is None):
        listed = enumerate(inspect.signature(jitted).parameters.values())
        either = [(at, x.name) for at, x in listed if x.kind is x.POSITIONAL_OR_KEYWORD]
        chosen = [(at, name) for at, name in either if at in own or name in named]
        return own | {at for at, _ in chosen}, named | {name for _, name in chosen}
    return own, named


def shared_programs(jitted: Function, static_argnums: Any = None, static_argnames: Any = None) -> Function:
    """Wrap a jit that is built or traced again and again. Its static arguments are named as they were to the jit.

    The jit runs as it is under another transform, and if it has an effect such as a print.
    """
    positions, names = _static(jitted, static_argnums, static_argnames)
    by_signature: dict[tuple[Any, ...], Function] = {}

    @functools.wraps(jitted)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_tracing() or jax.config.jax_disable_jit:
            return jitted(*args, **kwargs)
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        fixed = [*(at for at in range(len(args)) if at in positions or at - len(args) in positions), *names]
        static = {key: given.pop(key) for key in fixed if key in given}
        keys, count = tuple(given), len(args)
        leaves, structure = jax.tree.flatten(list(given.values()))
        types = [(type(x), *(getattr(x, name, None) for name in ("shape", "dtype", "weak_type"))) for x in leaves]
        signature = keys, structure, jax.config.jax_enable_x64, *types, *((*x, type(x[1])) for x in static.items())
        if signature not in by_signature:

            def of_leaves(*values: Any) -> Any:
                own: dict[Any, Any] = static | dict(zip(keys, structure.unflatten(values), strict=True))
                positional = [own.pop(at) for at in range(count)]
                return jitted(*positional, **own)

            by_signature[signature] = _shared(of_leaves, leaves)
        return by_signature[signature](*leaves)

    return call
