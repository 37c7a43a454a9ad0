"""Finds what a script did to its files, from the folder that received its writes: an upper layer or a real copy."""

import os
import stat
from collections.abc import Iterator
from typing import Literal

Change = Literal["written", "linked", "deleted", "made"]


def _entries(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(folder) if os.access(folder, os.R_OK | os.X_OK) else ():
        yield entry.path, entry.stat(follow_symlinks=False)
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path)


def _hides_the_real_folder(path: str) -> bool:
    """Tell a folder that the script has made, perhaps after removing one of that name."""
    return os.access(path, os.R_OK) and "user.overlay.opaque" in os.listxattr(path)


def _is_unchanged_copy(path: str, real: str, status: os.stat_result) -> bool:
    """Tell a link to a real file, or a copy of it that nothing was written to."""
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path) == (os.readlink(real) if os.path.islink(real) else real)
    return os.path.isfile(real) and os.stat(real).st_mtime_ns == status.st_mtime_ns


class ChangedFiles:
    """Make it before the script starts."""

    def __init__(self, root: str, is_overlay: bool) -> None:
        self.root, self.is_overlay = root, is_overlay
        self.started = os.stat(root).st_ctime_ns
        self.before = {path: self._state(status) for path, status in _entries(root)}

    @staticmethod
    def _state(status: os.stat_result) -> tuple[int, int, int]:
        return status.st_mode, status.st_size, status.st_mtime_ns

    def _earlier_entries(self, folder: str) -> list[str]:
        """List what a real folder held when the script started, for one that was only a link in the copy then."""
        entries = os.scandir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ()
        return sorted(x.path for x in entries if os.path.exists(x) and os.lstat(x).st_ctime_ns <= self.started)

    def changes(self) -> Iterator[tuple[str, Change]]:
        """Yield each changed path as the user would name it, in order. A written file lies at `root` plus that."""
        after = dict(_entries(self.root))
        for path in sorted(self.before.keys() | after.keys()):
            real, status = path.removeprefix(self.root), after.get(path)
            if status is None or stat.S_ISCHR(status.st_mode):  # an overlay marks a removed file with a device
                if status or os.path.dirname(path) in after:
                    yield real, "deleted"
            elif stat.S_ISDIR(status.st_mode):
                if self.is_overlay and _hides_the_real_folder(path):
                    yield real, "made"
                elif not self.is_overlay and not stat.S_ISDIR(self.before.get(path, (0,))[0]):
                    yield from ((x, "deleted") for x in self._earlier_entries(real) if self.root + x not in after)
            elif self.before.get(path) != self._state(status):
                if not self.is_overlay and _is_unchanged_copy(path, real, status):
                    continue
                if stat.S_ISLNK(status.st_mode) or stat.S_ISREG(status.st_mode):
                    yield real, "linked" if stat.S_ISLNK(status.st_mode) else "written"
