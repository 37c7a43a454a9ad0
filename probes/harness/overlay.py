"""A copy-on-write view of the file system: the script reads its files, and changes only scratch."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class Overlay:
    """Maps the absolute paths that the script sees to where their contents really are.

    Its methods use the real `os`; `redirect.py` routes the script's calls to them.
    """

    def __init__(self, upper: str, shared: list[str]) -> None:
        self.upper = upper
        self.shared = tuple(os.path.join(folder, "") for folder in shared)
        self.hidden: set[str] = set()
        self.written: dict[str, None] = {}  # in order of first write

    @property
    def untouched(self) -> bool:
        return not (self.written or self.hidden)

    def visible(self, path: str) -> str:
        """The script's name for a real path."""
        return path.removeprefix(self.upper) or os.sep

    def is_shared(self, path: str) -> bool:
        return os.path.join(path, "").startswith(self.shared)

    def _is_hidden(self, path: str) -> bool:
        while path not in self.hidden:
            path, name = os.path.split(path)
            if not name:
                return False
        return True

    def for_reading(self, path: str) -> str:
        if self.is_shared(path):
            return path
        copy = self.upper + path
        if self._is_hidden(path) or (os.path.lexists(copy) and not os.path.isdir(copy)):
            return copy
        return path if os.path.lexists(path) else copy

    def for_writing(self, path: str, keep_contents: bool = True) -> str:
        if self.is_shared(path):
            return path
        folder, copy = os.path.dirname(path), self.upper + path
        if not os.path.isdir(self.for_reading(folder)):
            raise _error(errno.ENOENT, path)
        os.makedirs(self.upper + folder, exist_ok=True)
        current = self.for_reading(path)
        if os.path.isdir(current):
            os.makedirs(copy, exist_ok=True)
        elif current != copy and os.path.isfile(current):
            shutil.copyfile(current if keep_contents else os.devnull, copy)
        self.written[path] = None
        return copy

    def names_in(self, path: str) -> list[str]:
        names = set(os.listdir(self.for_reading(path)))
        if os.path.isdir(self.upper + path):
            names.update(os.listdir(self.upper + path))
        return sorted(name for name in names if os.path.lexists(self.for_reading(os.path.join(path, name))))

    def remove(self, path: str) -> None:
        if stat.S_ISDIR(os.lstat(self.for_reading(path)).st_mode):
            raise _error(errno.EISDIR, path)
        if os.path.lexists(self.upper + path):
            os.remove(self.upper + path)
        self.hidden.add(path)

    def remove_folder(self, path: str) -> None:
        if self.names_in(path):
            raise _error(errno.ENOTEMPTY, path)
        if os.path.isdir(self.upper + path):
            shutil.rmtree(self.upper + path)
        self.hidden.add(path)

    def rename(self, source: str, target: str) -> None:
        if source == target:
            return
        current = self.for_reading(source)
        if stat.S_ISDIR(os.lstat(current).st_mode):
            os.makedirs(self.for_writing(target), exist_ok=True)
            for name in self.names_in(source):
                self.rename(os.path.join(source, name), os.path.join(target, name))
            os.rmdir(source) if self.is_shared(source) else self.remove_folder(source)
            return
        # Moving the copy keeps handles valid that the script still has open.
        os.replace(self.for_writing(source), self.for_writing(target, keep_contents=False))
        self.hidden.add(source)

    def files(self) -> Iterator[tuple[str, str]]:
        """Each file that the script wrote and left in place, with its copy."""
        for path in self.written:
            if os.path.isfile(self.upper + path):
                yield path, self.upper + path

    def deleted(self) -> list[str]:
        """The user's files that the script removed."""
        return sorted(path for path in self.hidden if os.path.lexists(path) and not os.path.lexists(self.upper + path))
