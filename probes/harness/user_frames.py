"""Tells the user's files from libraries, and finds the user's line on a stack."""

import functools
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType

from .containment import folder_copy
from .protocol import Site

HARNESS = __name__.partition(".")[0]
_LIBRARY_ROOTS = tuple(
    os.path.join(root, "")
    for root in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), os.path.dirname(__file__))
)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}

# Filled as the user's modules load: path -> name relative to the script's folder.
loaded: dict[str, str] = {}
_foreign_folders: list[str] = []  # on PYTHONPATH, and no part of the project


def find_libraries(script_folder: str) -> None:
    """Count a folder on PYTHONPATH as a library if packages are installed in it, or if it lies outside the project."""
    script = Path(folder_copy.plain(script_folder))
    repository = next((folder for folder in (script, *script.parents) if (folder / ".git").exists()), script)
    project = (repository, Path(folder_copy.plain(os.getcwd())))
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        folder = Path(folder_copy.plain(os.path.realpath(entry)))
        is_foreign = not any(map(folder.is_relative_to, project)) or any(folder.glob("*.dist-info"))
        if is_foreign and not script.is_relative_to(folder):
            _foreign_folders.extend(os.path.join(x, "") for x in (folder, folder_copy.plain(os.path.abspath(entry))))
    is_library.cache_clear()


@functools.cache
def is_runtime(path: str) -> bool:
    """Whether a file belongs to the runtime that optimized scripts import."""
    return "tc_runtime" in Path(path).parts


@functools.cache
def is_library(path: str) -> bool:
    if is_runtime(path) or os.path.basename(path).startswith("__autograph_generated_file"):
        return True
    parts = path.split(os.sep)
    # A checkout of TensorCircuit that is installed in place is a library too.
    checkout = os.path.dirname(getattr(sys.modules.get("tensorcircuit"), "__file__", None) or os.devnull)
    is_installed = path.startswith((*_LIBRARY_ROOTS, checkout + os.sep)) or not _LIBRARY_FOLDERS.isdisjoint(parts)
    return is_installed or folder_copy.plain(path).startswith(tuple(_foreign_folders))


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
