"""Shows the harness the paths that Python's file functions are given. No isolation by the kernel depends on this."""

import builtins
import contextlib
import functools
import io
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal

from ..import_hooks import ImportWatcher

# What a function does to a path. "name" makes or removes an entry of a folder, "move" takes the entry with its
# content, "change" alters what the path leads to, and "replace" does so without reading it.
Use = Literal["read", "list", "name", "move", "change", "replace"]
Route = Callable[[str, Use], str]

_USES: dict[str, dict[str, Use | None]] = {
    **{name: {"path": "read"} for name in ("stat", "lstat", "access", "readlink", "listxattr", "getxattr")},
    **{name: {"path": "list"} for name in ("listdir", "scandir")},
    **{name: {"path": "name"} for name in ("mkdir", "mkfifo", "remove", "unlink")},
    **{name: {"path": "change"} for name in ("chdir", "chmod", "chown", "utime", "truncate", "setxattr")},
    **{name: {"src": "move", "dst": "name"} for name in ("rename", "replace", "link")},
    "rmdir": {"path": "move"},
    "symlink": {"src": None, "dst": "name"},
}
_NEVER_MUTED = ("chdir", "connect", "__init__")


def _use_of(mode: str | int) -> Use:
    if isinstance(mode, int):
        return "replace" if mode & os.O_TRUNC else "change" if mode & (os.O_ACCMODE | os.O_CREAT) else "read"
    return "replace" if {"w", "x"} & set(mode) else "change" if {"a", "+"} & set(mode) else "read"


class FileCalls:
    def __init__(self, is_private: Callable[[str], bool]) -> None:
        self.is_private = is_private
        self.routes: list[Route] = []  # each sees a path, and returns the one to use
        self.on_open: Callable[[Any, str], Any] = lambda stream, _: stream  # gets each file opened for writing
        self.is_muted = False  # nothing is written, except to the trial's own folders
        self._local = threading.local()

    @contextlib.contextmanager
    def _unseen(self) -> Iterator[None]:
        self._local.is_inside = True
        try:
            yield
        finally:
            self._local.is_inside = False

    def install(self, imports: ImportWatcher) -> None:
        for name, uses in _USES.items():
            self._patch(os, name, uses)
        self._patch(shutil, "rmtree", {"path": "move"})
        self._patch(os, "open", {"path": "read"}, mode="flags")
        self._patch(io, "open", {"file": "read"}, mode="mode")
        builtins.open = io.open
        imports.after("sqlite3", lambda module: self._patch(module, "connect", {"database": "change"}))
        imports.after("h5py", lambda x: self._patch(x.File, "__init__", {"self": None, "name": "read"}, mode="mode"))

    def _routed(self, path: Any, use: Use, folder_descriptor: int | None) -> Any:
        if not path or not isinstance(path, str | bytes | os.PathLike):
            return path
        given = routed = os.fsdecode(path)
        if folder_descriptor is not None:
            given = routed = os.path.join(os.path.realpath(f"/dev/fd/{folder_descriptor}"), given)
        for route in self.routes:
            routed = route(routed, use)
        return path if routed == given else os.fsencode(routed) if isinstance(path, bytes) else routed

    def _writes_for_the_user(self, path: Any, use: Use, kwargs: dict[str, Any]) -> bool:
        is_path = not isinstance(path, int) and kwargs.get("dir_fd") is None
        return is_path and use not in ("read", "list") and not self.is_private(os.path.abspath(os.fsdecode(path)))

    def _patch(self, owner: Any, name: str, uses: dict[str, Use | None], mode: str = "") -> None:
        """`uses` are the first parameters. `mode` names the next one, if that says what is done to the file."""
        if (real := getattr(owner, name, None)) is None:
            return

        @functools.wraps(real)
        def seen(*given: Any, **kwargs: Any) -> Any:
            if getattr(self._local, "is_inside", False):
                return real(*given, **kwargs)
            args = list(given) or ([os.curdir] if name in ("listdir", "scandir") and not kwargs else [])
            opened = _use_of(args[len(uses)] if args[len(uses) :] else kwargs.get(mode, "r")) if mode else None
            for at, (key, use) in enumerate(uses.items()):
                holder: Any = args if at < len(args) else kwargs
                if not use or not (holder is args or key in kwargs):
                    continue
                place, use = at if holder is args else key, opened or use
                if self.is_muted and name not in _NEVER_MUTED and self._writes_for_the_user(holder[place], use, kwargs):
                    if not mode:
                        return None
                    holder[place] = os.devnull
                with self._unseen():
                    holder[place] = self._routed(holder[place], use, kwargs.get("dir_fd", kwargs.get(f"{key}_dir_fd")))
            result = real(*args, **kwargs)
            if owner is io and opened != "read" and not isinstance(result.name, int):
                with self._unseen():
                    return self.on_open(result, os.path.realpath(os.fsdecode(result.name)))
            return result

        # As with the built-in that it replaces, storing it in a class must not make it a method.
        setattr(owner, name, seen if isinstance(owner, type) else staticmethod(seen))
        for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_dir_fd, os.supports_effective_ids):
            if real in supported:
                supported.add(getattr(owner, name))
