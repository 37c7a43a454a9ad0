"""Runs a script in a copy of one of the user's folders, with the results that it would have in the folder itself."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

roots: list[str] = []  # under each, a copy has its folder's whole path; the last is the innermost copy


def plain(text: str) -> str:
    """Put the user's own paths in place of those of the copies."""
    for root in reversed(roots):
        text = text.replace(root, "")
    return text


class _Finder:
    """Imports from the copy. An editable install, or an absolute path in the script, would lead to the folder."""

    def __init__(self, root: str, folder: str, is_library: Callable[[str], bool]) -> None:
        self.is_library = is_library
        self.root, self.folder = root, os.path.join(folder, "")

    def copy_of(self, path: str) -> str:
        real = os.path.realpath(path)
        is_inside = (real + os.sep).startswith(self.folder) and not path.startswith(os.path.dirname(self.root))
        return self.root + real if is_inside and not self.is_library(real + os.sep) else path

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


def enter(root: str, folder: str, cwd: str, is_library: Callable[[str], bool]) -> None:
    roots.append(root)
    finder = _Finder(root, folder, is_library)
    sys.path[:] = map(finder.copy_of, sys.path)
    sys.meta_path.insert(0, finder)
    os.chdir(root + cwd)
    os.environ["PWD"] = root + cwd
