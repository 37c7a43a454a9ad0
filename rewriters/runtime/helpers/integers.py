"""Checks that a traced function computes with some integers exactly as Python did.

Python's integers have any size, and a slice that reaches past the end comes out shorter. Traced integers wrap around,
and a traced slice is moved back inside. So the integer operations of a jaxpr are carried out here, on the real values.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend import core

from ..library_versions import jaxprs_in

# JAX's power of integers reads six bits of the exponent, by logical shifts, which no operator of Python's makes.
LARGEST_EXPONENT = 63


def _quotient(a: int, b: int) -> int | None:
    if not b:
        return None
    return abs(a) // abs(b) if (a < 0) == (b < 0) else -(abs(a) // abs(b))


def _remainder(a: int, b: int) -> int | None:
    return None if (quotient := _quotient(a, b)) is None else a - b * quotient


# By JAX's name. None stands for a result that is not Python's.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in "add sub mul neg abs lt le gt ge eq ne xor".split()},
    "and": operator.and_,
    "or": operator.or_,
    "max": max,
    "min": min,
    "div": _quotient,
    "rem": _remainder,
    "sign": lambda a: (a > 0) - (a < 0),
    "square": lambda a: a * a,
    "shift_left": lambda a, b: a << b if 0 <= b < 64 else None,
    "shift_right_arithmetic": lambda a, b: a >> b if b >= 0 else None,
    "shift_right_logical": lambda a, b: a >> b if 0 <= a <= LARGEST_EXPONENT else None,
}


def is_integer(value: Any) -> bool:
    """Return whether a value is an integer of Python's or NumPy's, which a trace would narrow."""
    return isinstance(value, int | np.integer)


def _range_of(variable: Any) -> range | None:
    """Return the values that a scalar of a jaxpr can hold, if it is an integer or a truth value."""
    dtype = getattr(variable.aval, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "ib" or variable.aval.shape:
        return None
    return range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _operation(equation: Any) -> Callable[..., Any] | None:
    name, is_truth = equation.primitive.name, equation.outvars[0].aval.dtype == bool
    if name == "integer_pow":
        return lambda a: a ** equation.params["y"]
    if name in ("convert_element_type", "copy"):
        return bool if is_truth else int
    if name == "not":
        return operator.not_ if is_truth else operator.invert
    return _OPERATIONS.get(name)


class IntegerProgram:
    """The operations of a jaxpr that follow from some of its inputs, which are given by their positions."""

    def __init__(self, jaxpr: Any, positions: Sequence[int]) -> None:
        self._start: list[int | None] = []  # by slot: the literals, and None for what is computed
        self._steps: list[tuple[int, Callable[..., Any] | None, list[int], range]] = []
        self._limits: set[tuple[int, range]] = set()  # where other operations use a slot
        slots = {jaxpr.invars[at]: self._slot() for at in positions}
        self._limits.update((slot, _range_of(x) or range(0)) for x, slot in slots.items())
        self._moving = set(slots.values())
        self._results = self._read(jaxpr, slots)
        self._limit(jaxpr.outvars, self._results)
        # The positions of the results that are computed from the inputs.
        self.computed = [at for at, slot in enumerate(self._results) if slot in self._moving]

    def _slot(self, value: int | None = None) -> int:
        self._start.append(value)
        return len(self._start) - 1

    def _limit(self, variables: Sequence[Any], slots: Sequence[int | None]) -> None:
        for variable, slot in zip(variables, slots, strict=True):
            if slot is not None and slot in self._moving:
                self._limits.add((slot, _range_of(variable) or range(0)))

    def _read(self, jaxpr: Any, slots: dict[Any, int]) -> list[int | None]:
        """Note the operations of a jaxpr, and return the slots of its results."""

        def slot_of(atom: Any) -> int | None:
            if isinstance(atom, core.Literal):
                return self._slot(int(atom.val)) if _range_of(atom) else None
            return slots.get(atom)

        for equation in jaxpr.eqns:
            given = [slot_of(atom) for atom in equation.invars]
            known = [slot for slot in given if slot is not None]
            if not known:
                continue
            allowed = _range_of(equation.outvars[0]) if len(equation.outvars) == 1 else None
            operation = _operation(equation) if allowed else None
            if allowed and known == given and (operation or equation.primitive.name == "select_n"):
                slots[equation.outvars[0]] = slot = self._slot()
                if self._moving.isdisjoint(known):
                    self._start[slot] = _computed(operation, [self._start[x] for x in known], allowed)
                else:
                    self._moving.add(slot)
                    self._steps.append((slot, operation, known, allowed))
            else:
                slots |= self._read_other(equation, given)
        return [slot_of(atom) for atom in jaxpr.outvars]

    def _read_other(self, equation: Any, given: list[int | None]) -> dict[Any, int]:
        """Note what any other operation needs of its integers, and return the slots of its results."""
        name, results = equation.primitive.name, {}
        inner = list(jaxprs_in({key: x for key, x in equation.params.items() if key != "cond_jaxpr"}))
        is_call = bool(inner) and name not in ("scan", "while", "cond")
        if not is_call:
            self._limit(equation.invars, given)
        if name == "dynamic_slice":
            sides = zip(given[1:], equation.invars[0].aval.shape, equation.params["slice_sizes"], strict=False)
            self._limits.update((at, range(side - size + 1)) for at, side, size in sides if at in self._moving)
        for jaxpr in inner:
            # A branch lacks the leading index, and a loop's body the constants of its condition.
            pairs = zip(jaxpr.invars[::-1], given[::-1], strict=False)
            slots = self._read(jaxpr, {x: slot for x, slot in pairs if slot is not None})
            if not is_call:
                self._limit(jaxpr.outvars, slots)
            else:
                results = {x: slot for x, slot in zip(equation.outvars, slots, strict=False) if slot is not None}
        return results

    def run(self, inputs: Sequence[Any]) -> list[int | None]:
        """Return the jaxpr's integer results, with None for all others. Raise OverflowError where JAX would differ."""
        values = [*map(int, inputs), *self._start[len(inputs) :]]
        for slot, operation, operands, allowed in self._steps:
            values[slot] = _computed(operation, [values[x] for x in operands], allowed)
        if any(values[slot] is None or values[slot] not in allowed for slot, allowed in self._limits):
            raise OverflowError("a traced integer would not be what it is in Python")
        return [None if slot is None else values[slot] for slot in self._results]


def _computed(operation: Callable[..., Any] | None, operands: list[Any], allowed: range) -> int | None:
    """Apply an operation, or without one select a case. A case that is not selected may have overflowed."""
    if operation is None:
        return None if operands[0] is None else operands[1 + operands[0]]
    result = None if None in operands else operation(*operands)
    return int(result) if result is not None and int(result) in allowed else None
