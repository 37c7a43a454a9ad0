"""Notes the files that the script looks at, so that a kept run can be told from an outdated one."""

import os
import sys
from types import FrameType
from typing import Any

from . import usercode

_LISTING = ("listdir", "scandir")
# `connect` is sqlite3's, and `__init__` that of an HDF5 file.
_LOOKING = ("open", "stat", "lstat", "access", "connect", "__init__", *_LISTING)
_REPLACING = ("w", "wb", "wt", "w+", "w+b", "wb+")


def _is_for_the_script(frame: FrameType | None) -> bool:
    """Importing and the search for plug-ins look into every folder on the path."""
    while frame is not None and not usercode.is_user(frame):
        if "importlib" in usercode.module_of(frame):
            return False
        frame = frame.f_back
    return frame is not None


class Inputs:
    def __init__(self, ignored: tuple[str, ...]) -> None:
        self.ignored = ignored
        self.paths: set[str] = set()  # also of missing files; a folder that was listed ends in a slash

    def note(self, function: str, *args: Any) -> None:
        if function not in _LOOKING:
            return
        words = [os.fsdecode(x) for x in args if isinstance(x, str | bytes | os.PathLike)]
        path, mode, *_ = *(words or [os.curdir]), ""
        if mode not in _REPLACING and _is_for_the_script(sys._getframe()):
            path = os.path.abspath(path)
            if not os.path.join(path, "").startswith(self.ignored):
                self.paths.add(os.path.join(path, "") if function in _LISTING else path)
