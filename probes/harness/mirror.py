"""Runs a script in a copy of one of the user's folders, with the results that it would have in the folder itself."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import usercode

_root = ""  # under it, the copy has the folder's whole path


def plain(text: str) -> str:
    """With the user's own paths in place of the copy's."""
    return text.replace(_root, "") if _root else text


class _Finder:
    """An editable install, or an absolute path in the script, would import the folder's modules and not the copy's."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.join(folder, "")

    def copy_of(self, path: str) -> str:
        real = os.path.realpath(path)
        is_inside = (real + os.sep).startswith(self.folder) and not path.startswith(os.path.dirname(_root))
        return _root + real if is_inside and not usercode.is_library(real + os.sep) else path

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        later = (x for x in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(x, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if not (spec and spec.has_location and spec.origin) or "site-packages" in spec.origin:
            return spec
        if (copy := self.copy_of(spec.origin)) == spec.origin:
            return spec
        if not os.path.exists(copy):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return importlib.util.spec_from_file_location(name, copy)


def enter(root: str, folder: str, cwd: str) -> None:
    global _root
    _root, finder = root, _Finder(folder)
    sys.path[:] = map(finder.copy_of, sys.path)
    sys.meta_path.insert(0, finder)
    os.chdir(root + cwd)
    os.environ["PWD"] = root + cwd
