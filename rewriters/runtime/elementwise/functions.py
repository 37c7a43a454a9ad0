"""The functions of Python, `math` and NumPy that a loop's body may call on columns."""

import builtins
import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .column import Column, apply

_SAME_NAMES = "exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh floor ceil fabs hypot copysign".split()
_NUMPYS_NAMES = {name: name for name in _SAME_NAMES} | {"pow": "power", "phase": "angle"}
_NUMPYS_NAMES |= {name: f"arc{name[1:]}" for name in "asin acos atan atan2".split()}


class _Digits:
    """The result of `bin` for a column, whose ones can be counted."""

    def __init__(self, column: Column) -> None:
        self._column = column

    def count(self, digit: str) -> Column:
        if digit != "1":
            raise TypeError("only ones are counted")
        return Column(self._column.bit_count().values, bin(self._column.sample).count(digit))

    __repr__ = __format__ = __eq__ = Column._refuse


def _limited(function: Any, on_arrays: Any) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        # NumPy would take a further argument, such as the base of `math.log`, for the place of the result.
        if len(operands) != getattr(on_arrays, "nin", 1) and any(isinstance(x, Column) for x in operands):
            raise TypeError("too many arguments for arrays")
        return apply(function, on_arrays, *operands)

    return call


def _complex(real: np.ndarray, imaginary: Any = 0) -> np.ndarray:
    return np.asarray(real + 1j * imaginary)


# By the id of each function, its form for columns. Those that only use operators serve as they are.
FOR_COLUMNS: dict[int, Callable[..., Any]] = {
    id(function): function
    for function in (abs, all, any, bool, enumerate, len, list, max, min, pow, range, reversed, sum, tuple, zip)
}
FOR_COLUMNS[id(math.prod)] = math.prod
FOR_COLUMNS[id(bin)] = lambda x: _Digits(x) if isinstance(x, Column) else bin(x)
FOR_COLUMNS[id(complex)] = functools.partial(apply, complex, _complex)
FOR_COLUMNS |= {
    id(x): _limited(x, on_arrays) for x, on_arrays in [(float, np.positive), (int, np.trunc), (round, np.rint)]
}
FOR_COLUMNS |= {id(x): _limited(x, x) for x in (np.real, np.imag, np.angle, np.sinc, np.float64, np.complex128)}
FOR_COLUMNS |= {
    id(function): _limited(function, getattr(np, numpys))
    for module in (math, cmath)
    for name, numpys in _NUMPYS_NAMES.items()
    if (function := getattr(module, name, None))
}
BUILTINS = {name: FOR_COLUMNS[id(x)] for name, x in vars(builtins).items() if id(x) in FOR_COLUMNS}
