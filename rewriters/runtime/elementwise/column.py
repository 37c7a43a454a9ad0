"""A stand-in for one number of a loop's body, which holds its values in all iterations."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

# Smaller integers are exact as floats too, so nothing can tell NumPy's from Python's.
LARGEST_INTEGER = 2**53

_GROWING = (np.add, np.subtract, np.multiply, np.power, np.square)


class Branch(Exception):
    """The body has tested a condition that holds in only some iterations."""

    def __init__(self, taken: np.ndarray) -> None:
        self.taken = taken


class Column:
    """`sample` is the number of the first iteration. It goes through the script's own operations, and so has the
    type that the loop would give; `values` takes on its dtype. Whatever is not defined here raises a TypeError.
    """

    __slots__ = ("sample", "values")
    __array_priority__ = 1000

    def __init__(self, values: np.ndarray, sample: Any) -> None:
        dtype = np.asarray(sample).dtype
        if np.ndim(sample) or values.ndim != 1 or dtype.kind not in "biufc":
            raise TypeError("not a number")
        if dtype.kind in "iu" and max(-int(values.min()), int(values.max())) >= LARGEST_INTEGER:
            raise OverflowError("too large an integer")
        self.values, self.sample = values.astype(dtype, copy=False), sample
        if dtype.kind in "iu" and values.dtype != dtype and not np.array_equal(self.values, values):
            raise OverflowError("an integer does not fit its dtype")

    def __bool__(self) -> bool:
        taken = self.values.astype(bool)
        if taken.any() != taken.all():
            raise Branch(taken)
        return bool(taken[0])

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the number of one iteration is needed")

    __array__ = __repr__ = __str__ = __format__ = __hash__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            return NotImplemented
        return apply(ufunc, ufunc, *operands)

    @property
    def real(self) -> "Column":
        return Column(self.values.real, self.sample.real)

    @property
    def imag(self) -> "Column":
        return Column(self.values.imag, self.sample.imag)

    def conjugate(self) -> "Column":
        return Column(self.values.conjugate(), self.sample.conjugate())

    def conj(self) -> "Column":
        return Column(self.values.conjugate(), self.sample.conj())

    def item(self) -> "Column":
        return Column(self.values, self.sample.item())

    def bit_count(self) -> "Column":
        ones = np.unpackbits(np.abs(self.values.astype(np.int64)).view(np.uint8)).reshape(-1, 64).sum(axis=1)
        return Column(ones, self.sample.bit_count())


def apply(on_numbers: Callable[..., Any], on_arrays: Callable[..., Any], *operands: Any) -> Any:
    """Apply an operation to numbers, of which some may be columns."""
    if not any(isinstance(x, Column) for x in operands):
        return on_numbers(*operands)
    samples = [x.sample if isinstance(x, Column) else x for x in operands]
    if any(np.ndim(x) or np.asarray(x).dtype.kind not in "biufc" for x in samples):
        raise TypeError("not a number")
    sample, dtype = on_numbers(*samples), np.result_type(*(getattr(x, "dtype", x) for x in samples))
    kind = np.asarray(sample).dtype.kind
    if dtype.kind in "iu" or (dtype.kind == "b" and kind != "b"):
        dtype = np.dtype(np.int64)
    # `cmath` gives complex results for real numbers, and `math` computes in double precision.
    dtype = np.result_type(dtype, np.asarray(sample).dtype) if kind in "fc" else dtype
    arrays = [x.values if isinstance(x, Column) else np.asarray(x) for x in operands]
    if dtype.kind == "i":
        _check_integers(on_arrays, arrays)
    return Column(np.asarray(on_arrays(*(x.astype(dtype, copy=False) for x in arrays))), sample)


def _check_integers(operation: Callable[..., Any], arrays: list[np.ndarray]) -> None:
    sizes = [np.abs(x.astype(float)) for x in arrays]
    if operation in (np.left_shift, np.right_shift) and arrays[1].min() < 0:
        raise ValueError("negative shift count")
    if operation is np.left_shift:
        sizes.append(sizes[0] * 2 ** sizes[1])
    elif operation in _GROWING:
        sizes.append(np.abs(operation(*(x.astype(float) for x in arrays))))
    elif operation is np.lcm:
        sizes.append(sizes[0] * sizes[1])
    if max(x.max() for x in sizes) >= LARGEST_INTEGER:
        raise OverflowError("too large an integer")


def _define(name: str, ufunc: np.ufunc, is_reflected: bool = False) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Column, f"__{name}__", lambda *operands: apply(function, ufunc, *operands))
    if is_reflected:
        setattr(Column, f"__r{name}__", lambda right, left: apply(function, ufunc, left, right))


_ARITHMETIC: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_ARITHMETIC |= {"floordiv": np.floor_divide, "mod": np.remainder, "lshift": np.left_shift, "rshift": np.right_shift}
_ARITHMETIC |= {"pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_OTHERS: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_OTHERS |= {"eq": np.equal, "ne": np.not_equal}
_OTHERS |= {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
for _name, _ufunc in (_ARITHMETIC | _OTHERS).items():
    _define(_name, _ufunc, is_reflected=_name in _ARITHMETIC)
