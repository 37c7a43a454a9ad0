"""Reads a file of contraction trees. Any tree that passes these checks gives the right result."""

import json
from pathlib import Path
from typing import Any, NamedTuple

FORMAT = "tc-optimize trees"
VERSION = 1
LARGEST_FILE_BYTES = 100_000_000

Terms = tuple[tuple[int, ...], ...]


class Shape(NamedTuple):
    """The shape of a network. An index that more than two tensors share is a hyperedge."""

    inputs: Terms
    output: tuple[int, ...]
    sizes: tuple[int, ...]  # by index


class Order(NamedTuple):
    steps: Terms  # pairs; the inputs are numbered from zero, and each step's result gets the next number
    sliced: tuple[int, ...]


class Contents(NamedTuple):
    trees: dict[Shape, Order]
    max_memory: int | None  # bytes, within which networks without a tree are contracted too


class DamagedTrees(ValueError):
    """The message names the file, the place and the remedy."""


class _Fault(Exception):
    pass


def _list(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise _Fault(f"{place}: a list must stand here")
    return value


def _numbers(value: Any, place: str, allowed: range) -> tuple[int, ...]:
    for at, number in enumerate(_list(value, place)):
        if type(number) is not int or number not in allowed:
            raise _Fault(f"{place}[{at}]: a whole number from {allowed.start} to {allowed.stop - 1} must stand here")
    return tuple(value)


def _members(value: Any, place: str, needed: tuple[str, ...], *optional: str) -> list[Any]:
    if not isinstance(value, dict):
        raise _Fault(f"{place}: an object must stand here")
    for key in sorted({*value, *optional} ^ {*needed, *optional}):
        raise _Fault(f"{place}: the key {key!r} is {'unknown' if key in value else 'missing'}")
    return [value[key] for key in needed]


def _steps(value: Any, place: str, tensors: int) -> Terms:
    unused = set(range(tensors))
    for at, step in enumerate(_list(value, place)):
        pair = _numbers(step, f"{place}[{at}]", range(tensors + at))
        if len(pair) != 2 or len(unused.intersection(pair)) != 2:
            raise _Fault(f"{place}[{at}]: a step takes two tensors that no earlier step has taken")
        unused.symmetric_difference_update([*pair, tensors + at])
    if len(unused) != 1:
        raise _Fault(f"{place}: the steps leave {len(unused)} tensors, and must leave one")
    return tuple(map(tuple, value))


def _entry(value: Any, place: str) -> tuple[Shape, Order]:
    inputs, output, sizes, steps, sliced = _members(value, place, Shape._fields + Order._fields, "note")
    indices = range(len(_numbers(sizes, f"{place}.sizes", range(1, 2**62))))
    terms = [_numbers(x, f"{place}.inputs[{at}]", indices) for at, x in enumerate(_list(inputs, f"{place}.inputs"))]
    shape = Shape(tuple(terms), _numbers(output, f"{place}.output", indices), tuple(sizes))
    order = Order(_steps(steps, f"{place}.steps", len(terms)), _numbers(sliced, f"{place}.sliced", indices))
    if len({index for term in terms for index in term}.intersection(sliced).difference(output)) != len(sliced):
        raise _Fault(f"{place}.sliced: an index is sliced twice, belongs to the output, or to no tensor")
    return shape, order


def _entries(document: Any) -> Contents:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _Fault(f"format: it is not {FORMAT!r}")
    if type(version := document.get("version")) is not int or version < 1:
        raise _Fault("version: a whole number above zero must stand here")
    if version > VERSION:
        raise _Fault(f"version: {version} is newer than {VERSION}, and needs a newer tc-optimize")
    networks = _members(document, "top level", ("format", "version", "networks"), "checksum", "max_memory")[-1]
    if (limit := document.get("max_memory")) is not None and (type(limit) is not int or limit < 1):
        raise _Fault("max_memory: a whole number of bytes above zero must stand here")
    return Contents(dict(_entry(x, f"networks[{at}]") for at, x in enumerate(_list(networks, "networks"))), limit)


def parse(content: bytes, path: Path) -> Contents:
    try:
        return _entries(json.loads(content))
    except json.JSONDecodeError as error:
        fault = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except (_Fault, ValueError, RecursionError) as error:
        fault = str(error)
    raise DamagedTrees(f"{path}, {fault}. Restore the file, or remove it and run tc-optimize again.")


def load(path: Path) -> Contents:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise DamagedTrees(f"{path} is larger than the limit of {LARGEST_FILE_BYTES:,} bytes for trees.")
        return parse(path.read_bytes(), path)
    except OSError as error:
        raise DamagedTrees(f"{path} cannot be read: {error.strerror}. Restore it, or run tc-optimize again.") from None
