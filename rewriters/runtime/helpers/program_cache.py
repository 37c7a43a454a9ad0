"""Splits a jaxpr into its structure and its numbers, so that jaxprs of one structure can share a compiled program."""

import collections
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from ..jaxprs import calling, scan_layout

MOST_PROGRAMS = 256

_PROGRAMS: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
_INNER_KEYS: weakref.WeakKeyDictionary[Any, Hashable] = weakref.WeakKeyDictionary()
# Rules for derivatives. No program here is ever differentiated.
_DERIVATIVE_RULES = frozenset("jvp_jaxpr_fun fwd_jaxpr_thunk bwd out_trees".split())


class _Identity:
    """Stands in a key for an object that is equal only to itself, and keeps it alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _key_of(value: Any) -> Any:
    """Return what is equal only for parameters or constants that compute the same."""
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        # A frozenset remembers its hash, so a jitted function is gone through only once.
        if value not in _INNER_KEYS:
            _INNER_KEYS[value] = frozenset([structure_of(value, None)])
        return _INNER_KEYS[value]
    if isinstance(value, tuple | list):
        return type(value), *map(_key_of, value)
    if isinstance(value, np.ndarray | np.generic | float | complex):
        array = np.asarray(value)
        return array.dtype, array.shape, array.tobytes()
    try:
        hash(value)
    except TypeError:
        return _Identity(value)
    return type(value), value


def bodies_of(equation: Any) -> list[Any]:
    """Return the jaxprs of a branch or a loop, and none for any other equation."""
    params = equation.params
    if equation.primitive.name == "cond" and params.get("branches_platforms") is None:
        return list(params["branches"])
    names = {"scan": ["jaxpr"], "while": ["cond_jaxpr", "body_jaxpr"]}.get(equation.primitive.name, [])
    return [params[name] for name in names]


def structure_of(closed: Any, numbers: list[Any] | None) -> Hashable:
    """Return a key for a jaxpr. Its constants are appended to `numbers`, or without such a list are part of the key."""
    jaxpr, places = getattr(closed, "jaxpr", closed), dict[Any, int]()

    def constant(value: Any, aval: Any) -> Hashable:
        if numbers is None:
            return aval, _key_of(value)
        numbers.append(value if isinstance(value, jax.Array) else np.array(value, aval.dtype))
        return aval

    def read(atom: Any) -> Hashable:
        return constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else places[atom]

    def bound(variables: Sequence[Any]) -> Hashable:
        for variable in variables:
            places.setdefault(variable, len(places))
        return tuple((places[variable], variable.aval) for variable in variables)

    consts = getattr(closed, "consts", ())  # an open jaxpr has none
    key = [bound([*jaxpr.constvars, *jaxpr.invars])]
    key += [constant(x, variable.aval) for x, variable in zip(consts, jaxpr.constvars, strict=False)]
    for equation in jaxpr.eqns:
        operands = tuple(map(read, equation.invars))
        bodies = [] if numbers is None else bodies_of(equation)
        inner = tuple(structure_of(body, numbers) for body in bodies)
        left_out = ("branches", "jaxpr", "cond_jaxpr", "body_jaxpr") if bodies else _DERIVATIVE_RULES
        params = tuple((name, _key_of(x)) for name, x in equation.params.items() if name not in left_out)
        key.append((equation.primitive, operands, inner, params, bound(equation.outvars)))
    return *key, *map(read, jaxpr.outvars)


def _cond(equation: Any, branches: list[Any], index: Any, *operands: Any) -> Sequence[Any]:
    return jax.lax.switch(index, branches, *operands)


def _while(equation: Any, bodies: list[Any], *operands: Any) -> Sequence[Any]:
    (test, step), first = bodies, equation.params["cond_nconsts"]
    last = first + equation.params["body_nconsts"]
    return jax.lax.while_loop(
        lambda carry: test(*operands[:first], *carry)[0],
        lambda carry: step(*operands[first:last], *carry),
        list(operands[last:]),
    )


def _scan(equation: Any, bodies: list[Any], *operands: Any) -> Sequence[Any]:
    first, whole = scan_layout(equation)
    carried = whole - first

    def step(carry: Any, items: Any) -> Any:
        results = bodies[0](*operands[:first], *carry, *items)
        return results[:carried], results[carried:]

    options = {name: equation.params[name] for name in ("length", "reverse", "unroll")}
    last, stacked = jax.lax.scan(step, list(operands[first:whole]), operands[whole:], **options)
    return [*last, *stacked]


_CONTROL_FLOW: dict[str, Callable[..., Any]] = {"cond": _cond, "while": _while, "scan": _scan}


def with_bodies(equation: Any, bodies: list[Callable[..., Any]]) -> Any:
    """Return a branch or a loop that runs these functions in place of its own jaxprs."""
    return calling(equation, functools.partial(_CONTROL_FLOW[equation.primitive.name], equation, bodies))


def _with_numbers(closed: Any, numbers: Iterator[Any]) -> Callable[..., list[Any]]:
    """Return a jaxpr as a function, with other constants. They are taken in the order of `structure_of`."""

    def read(atom: Any) -> Any:
        return core.Literal(next(numbers), atom.aval) if isinstance(atom, core.Literal) else atom

    consts, equations = [next(numbers) for _ in closed.consts], []
    for old in closed.jaxpr.eqns:
        equation = old.replace(invars=list(map(read, old.invars)))
        if bodies := [_with_numbers(body, numbers) for body in bodies_of(old)]:
            equation = with_bodies(equation, bodies)
        equations.append(equation)
    jaxpr = closed.jaxpr.replace(eqns=equations, outvars=list(map(read, closed.jaxpr.outvars)))
    return lambda *arguments: list(jax.core.eval_jaxpr(jaxpr, consts, *arguments))


def _typed(value: Any, aval: Any) -> Any:
    if not aval.weak_type:
        return value
    return jax.lax.convert_element_type_p.bind(value, new_dtype=aval.dtype, weak_type=True, sharding=None)


def evaluate(closed: Any, numbers: Sequence[Any], *arguments: Any) -> list[Any]:
    """Evaluate a jaxpr with other numbers in the place of those that `structure_of` took from it."""
    return list(map(_typed, _with_numbers(closed, iter(numbers))(*arguments), closed.out_avals))


def program_for(key: Hashable, make: Callable[[], Any]) -> Any:
    """Return what was made for this key. That which was used longest ago is dropped first."""
    key = frozenset([key])
    program = _PROGRAMS[key] = _PROGRAMS.pop(key) if key in _PROGRAMS else make()
    if len(_PROGRAMS) > MOST_PROGRAMS:
        _PROGRAMS.popitem(last=False)
    return program
