"""Stand-ins for all that a loop's body reads. They let it compute and note its writes, and let it change nothing."""

import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .column import Column
from .functions import BUILTINS, FOR_COLUMNS

_CONSTANTS = (int, float, complex, str, range, np.number, np.bool_, np.ufunc, type(None))


def is_array(value: Any) -> bool:
    """Return whether a value is a NumPy array, or a JAX array of floats. JAX's integers wrap around sooner."""
    jax = sys.modules.get("jax")
    is_jaxs = jax and isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    return type(value) is np.ndarray or bool(is_jaxs and value.dtype.kind in "fc")


def as_numbers(sequence: Any) -> np.ndarray:
    if isinstance(sequence, range):
        return np.arange(sequence.start, sequence.stop, sequence.step)
    if not (is_array(sequence) or (type(sequence) in (list, tuple) and len(set(map(type, sequence))) == 1)):
        raise TypeError("not a sequence of numbers of one type")
    return np.asarray(sequence)


@dataclass
class Pass:
    """One run of the body for those iterations that take the same branches."""

    iterations: np.ndarray
    tables: list["Table"] = field(default_factory=list)
    stand_ins: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # by id, with the original

    def stand_in(self, value: Any) -> Any:
        if isinstance(value, _CONSTANTS) or (is_array(value) and not value.ndim and type(value) is not np.ndarray):
            return value
        if id(value) in FOR_COLUMNS:
            return FOR_COLUMNS[id(value)]
        if id(value) not in self.stand_ins:
            self.stand_ins[id(value)] = value, self._new(value)
        return self.stand_ins[id(value)][1]

    def _new(self, value: Any) -> Any:
        if is_array(value) or type(value) in (list, tuple, dict):
            self.tables.append(Table(value, self))
            return self.tables[-1]
        if isinstance(value, types.FunctionType):
            return lambda *args, **kwargs: self._rebound(value)(*args, **kwargs)
        if isinstance(value, types.MethodType):
            return lambda *args, **kwargs: self.stand_in(value.__func__)(self.stand_in(value.__self__), *args, **kwargs)
        return _Attributes(value, self)

    def _rebound(self, function: types.FunctionType) -> types.FunctionType:
        """Return a copy of a function that sees stand-ins for its globals, its closure and its defaults."""
        names = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
        scope = {name: self.stand_in(value) for name, value in names.items()} | {"__builtins__": BUILTINS}
        cells = tuple(types.CellType(self.stand_in(cell.cell_contents)) for cell in function.__closure__ or ())
        defaults = tuple(map(self.stand_in, function.__defaults__ or ()))
        return types.FunctionType(function.__code__, scope, function.__name__, defaults, cells)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)


class _Attributes:
    """A module or any other object, of which only attributes can be read."""

    def __init__(self, owner: Any, current: Pass) -> None:
        object.__setattr__(self, "read", lambda name: current.stand_in(getattr(owner, name)))

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "read")(name)

    __setattr__ = __bool__ = __eq__ = __repr__ = __format__ = Column._refuse


class Table:
    """An array, list, tuple or dictionary."""

    __array_ufunc__ = None

    def __init__(self, data: Any, current: Pass) -> None:
        self.original, self._pass = data, current
        self.is_read_whole = False  # all iterations have read the same entry
        self.touched: list[np.ndarray] = []  # flat indices, one for each iteration
        self.written: dict[bytes, tuple[np.ndarray, Column]] = {}
        self.appended: list[Any] = []

    __array__ = __bool__ = __eq__ = __repr__ = __format__ = Column._refuse

    def __len__(self) -> int:
        self.is_read_whole |= not is_array(self.original)
        return len(self.original)

    def __iter__(self) -> Iterator[Any]:
        self.is_read_whole = True
        return map(self._pass.stand_in, self.original)

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "size", "real", "imag"):
            raise AttributeError(name)
        return self._pass.stand_in(getattr(self.original, name))

    def _place(self, indices: tuple[Any, ...], shape: tuple[int, ...]) -> np.ndarray:
        arrays = [x.values if isinstance(x, Column) else np.asarray(x) for x in indices]
        for array, length in zip(arrays, shape, strict=True):
            if array.dtype.kind not in "iu" or array.min() < -length or array.max() >= length:
                raise IndexError("not an index")
        if any(np.ndim(x) for x in indices if not isinstance(x, Column)):
            raise IndexError("not a single entry")
        flat = np.ravel_multi_index(tuple(arrays), shape, mode="wrap")
        self.touched.append(np.broadcast_to(flat, self._pass.iterations.shape))
        return self.touched[-1]

    def __getitem__(self, index: Any) -> Any:
        indices = index if type(index) is tuple else (index,)
        if not any(isinstance(x, Column) for x in indices):
            self.is_read_whole = True
            return self._pass.stand_in(self.original[index])
        self.is_read_whole |= not is_array(self.original)
        array = as_numbers(self.original)
        if len(indices) < array.ndim and is_array(self.original):
            return _Row(self, indices, array.shape[len(indices)])
        place = self._place(indices, array.shape)
        sample = self.original[
            tuple(getattr(x, "sample", x) for x in indices) if type(index) is tuple else index.sample
        ]
        if not self.written:
            return Column(array.reshape(-1)[place], sample)
        # After a write, only the same entry can be read again.
        if list(self.written) != [place.tobytes()]:
            raise IndexError("another entry was written")
        return self.written[place.tobytes()][1]

    def __setitem__(self, index: Any, value: Any) -> None:
        if type(self.original) is not np.ndarray or not self.original.flags.writeable:
            raise TypeError("not a NumPy array that can be written")
        place = self._place(index if type(index) is tuple else (index,), self.original.shape)
        column = as_column(value, len(place))
        if not np.can_cast(column.values.dtype, self.original.dtype, "same_kind"):
            raise TypeError("the value would be truncated")
        self.written.pop(place.tobytes(), None)
        self.written[place.tobytes()] = place, Column(column.values, self.original.dtype.type(column.sample))

    def append(self, value: Any) -> None:
        if type(self.original) is not list:
            raise TypeError("not a list")
        self.appended.append(as_column(value, len(self._pass.iterations)))


class _Row:
    """For each iteration, one row of an array."""

    __array_ufunc__ = None

    def __init__(self, table: Table, leading: tuple[Any, ...], length: int) -> None:
        self._table, self._leading, self._length = table, leading, length

    __array__ = __bool__ = __eq__ = __repr__ = __format__ = Column._refuse

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._table[(*self._leading, index)]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._length))


def as_column(value: Any, length: int) -> Column:
    if isinstance(value, Column):
        return value
    if not (isinstance(value, int | float | complex | np.generic) or (is_array(value) and not value.ndim)):
        raise TypeError("not a number")
    return Column(np.full(length, value), value)
