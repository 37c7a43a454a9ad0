"""Tells the user's files from libraries, and finds the user's line on a stack."""

import functools
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType

from .records import Site

_LIBRARY_ROOTS = tuple(
    os.path.join(root, "")
    for root in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), os.path.dirname(__file__))
)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}

# Filled as the user's modules load: path -> name relative to the script's folder.
loaded: dict[str, str] = {}


@functools.cache
def is_kernel(path: str) -> bool:
    """Whether a file is one of those that an optimized script carries with it."""
    marker = Path(path).parent / "__init__.py"
    return marker.parent.name.endswith("_kernels") and marker.is_file() and b"tc-optimize" in marker.read_bytes()


@functools.cache
def is_library(path: str) -> bool:
    if is_kernel(path) or os.path.basename(path).startswith("__autograph_generated_file"):
        return True
    parts = path.split(os.sep)
    # A checkout of TensorCircuit that is installed in place is a library too.
    checkout = os.path.dirname(getattr(sys.modules.get("tensorcircuit"), "__file__", None) or os.devnull)
    return path.startswith((*_LIBRARY_ROOTS, checkout + os.sep)) or not _LIBRARY_FOLDERS.isdisjoint(parts)


def is_user(frame: FrameType) -> bool:
    return frame.f_code.co_filename in loaded


def innermost(frame: FrameType | None) -> FrameType | None:
    while frame is not None and not is_user(frame):
        frame = frame.f_back
    return frame


def line_of(frame: FrameType) -> Site:
    return Site(loaded[frame.f_code.co_filename], frame.f_lineno or frame.f_code.co_firstlineno)


def module_of(frame: FrameType) -> str:
    """The top-level package that a frame belongs to."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


MISSING = object()


def lookup(frame: FrameType, name: str) -> object:
    """The value of `a.b.c` in a frame, found without running any property."""
    first, *attributes = name.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first, MISSING))
    for attribute in attributes:
        value = getattr(value, "__dict__", {}).get(attribute, MISSING)
    return value
