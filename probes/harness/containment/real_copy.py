"""Runs a trial in a real copy of the project, where it can have no namespaces.

Under `root`, every path of the machine has its place. The project's small files are copied there, and all else is a
link to the real thing. Before one of Python's file functions writes through such a link, the link becomes a copy.
"""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from .file_calls import Use
from .places import Places, is_under

# These keep the copy well under a second, since every trial makes its own.
LARGEST_COPIED_BYTES = 5_000_000
MOST_COPIED_BYTES = 100_000_000
MOST_COPIED_ENTRIES = 3000
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_NEVER_RESULTS = {".git", ".tc-optimize-run", "__pycache__"}

States = dict[str, tuple[int, int, int] | None]


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK) else []


class RealCopy:
    def __init__(self, places: Places) -> None:
        self.root, self.is_private = places.root, places.is_private
        self.unlisted: list[str] = []
        self.linked: list[str] = []  # the real files and folders that the project's copy has links to

    def _is_link_to_real(self, path: str) -> bool:
        return os.path.islink(self.root + path) and os.readlink(self.root + path) == path

    def _link_entries(self, folder: str) -> None:
        for path in (os.path.join(folder, name) for name in _names_in(folder)):
            with contextlib.suppress(FileExistsError):
                os.symlink(os.readlink(path) if os.path.islink(path) else path, self.root + path)

    def _unfold(self, folder: str) -> None:
        """Make a linked folder, and each one above it, a real folder of links."""
        for path in map(str, [*reversed(Path(folder).parents), Path(folder)]):
            if os.path.isdir(path) and self._is_link_to_real(path):
                os.unlink(self.root + path)
                os.mkdir(self.root + path)
                self._link_entries(path)

    def _copy_file(self, path: str, with_content: bool = True) -> None:
        os.unlink(self.root + path)
        shutil.copy2(path, self.root + path) if with_content else Path(self.root + path).touch()

    def build(self, folders: Iterable[str]) -> None:
        """Copy these folders, the upper levels first, until a limit is reached."""
        self._link_entries(os.sep)
        waiting, entries, size = deque(dict.fromkeys(folders)), MOST_COPIED_ENTRIES, MOST_COPIED_BYTES
        given, done = set(waiting), set()
        for folder in given:
            for path in map(str, [*reversed(Path(folder).parents[:-1]), Path(folder)]):
                if not os.path.lexists(self.root + path):  # its parent cannot be listed
                    self.unlisted.append(os.path.dirname(path))
                    os.symlink(path, self.root + path)
                self._unfold(path)
        while waiting:
            if (folder := waiting.popleft()) in done or self.is_private(folder):
                continue
            done.add(folder)
            names = _names_in(folder)
            if folder not in given and (len(names) > entries or _ENVIRONMENT_MARKS.intersection(names)):
                if _ENVIRONMENT_MARKS.isdisjoint(names):
                    self.linked.append(folder)
                continue
            self._unfold(folder)
            for path in (os.path.join(folder, name) for name in sorted(names) if name not in _NEVER_RESULTS):
                entries -= 1
                if os.path.islink(path):
                    self.linked.append(os.path.realpath(path))
                elif os.path.isdir(path):
                    waiting.append(path)
                elif os.path.isfile(path) and os.access(path, os.R_OK) and self._is_link_to_real(path):
                    if entries > 0 and (own := os.path.getsize(path)) <= min(size, LARGEST_COPIED_BYTES):
                        size -= own
                        self._copy_file(path)
                    else:
                        self.linked.append(path)

    def route(self, path: str, use: Use) -> str:
        """Return where a file function finds a path, after making sure that no write would leave the copy."""
        whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        if not is_under(whole, self.root):
            if self.is_private(os.path.normpath(whole)):
                return path
            whole = self.root + whole
        if use in ("read", "list"):
            is_copied = os.path.isabs(path) and is_under(os.path.realpath(whole), self.root)
            return whole if is_copied and not self._is_unlisted(whole) else path
        place = self._made_writable(whole, use)
        folder, name = os.path.split(os.path.abspath(path))
        return path if os.path.join(os.path.realpath(folder), name) == place else place

    def _is_unlisted(self, whole: str) -> bool:
        """Tell a path that has no link, since the folder above it cannot be listed."""
        parts = [Path(whole), *Path(whole).parents]
        return any(str(x.parent).removeprefix(self.root) in self.unlisted and not os.path.lexists(x) for x in parts)

    def _made_writable(self, whole: str, use: Use, links_left: int = 40) -> str:
        folder, name = os.path.split(whole.rstrip(os.sep) or os.sep)
        real = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        if self.is_private(real):
            return real
        real = real.removeprefix(self.root) or os.sep
        self._unfold(os.path.dirname(real))
        if self._is_link_to_real(real) and use != "name":
            if os.path.isfile(real):
                self._copy_file(real, with_content=use != "replace")
            self._unfold(real)
        elif use in ("change", "replace") and os.path.islink(self.root + real) and links_left:
            target = os.path.join(os.path.dirname(self.root + real), os.readlink(self.root + real))
            return self._made_writable(target, use, links_left - 1)
        return self.root + real


def _files_under(path: str, depth: int) -> Iterator[str]:
    yield path
    if depth and os.access(path, os.R_OK) and os.path.isdir(path):
        for entry in os.scandir(path):
            if entry.name not in _NEVER_RESULTS:
                yield from _files_under(entry.path, depth - 1 if entry.is_dir(follow_symlinks=False) else 0)


def states_of(paths: Iterable[str], depth: int) -> States:
    """Note real files, and those of folders down to a depth, in order to see later whether any has changed."""
    states: States = {}
    for path in (found for top in paths for found in _files_under(top, depth)):
        try:
            status = os.stat(path)
            states[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
        except OSError:
            states[path] = None
    return states
