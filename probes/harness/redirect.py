"""Routes Python's file functions through the overlay."""

import builtins
import contextlib
import functools
import io
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .imports import ImportWatcher
from .overlay import Overlay

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_READERS = ("stat", "lstat", "access", "readlink", "chdir", "listxattr", "getxattr")
_WRITERS = ("chmod", "chown", "utime", "truncate", "setxattr", "mkdir", "mkfifo")
_ON_THE_LINK_ITSELF = ("lstat", "readlink")


class _Entry:
    """An `os.DirEntry` of the merged view."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path) if follow_symlinks else os.lstat(self.path)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(os.lstat(self.path).st_mode)

    def is_junction(self) -> bool:
        return False


class _Listing(contextlib.AbstractContextManager["_Listing"]):
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self.entries = entries

    def __iter__(self) -> "_Listing":
        return self

    def __next__(self) -> _Entry:
        return next(self.entries)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.entries = iter(())


class Redirection:
    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self.local = threading.local()
        self.on_text_file: Callable[[str, io.TextIOWrapper], io.TextIOWrapper] = lambda _, stream: stream
        self.on_call: Callable[..., None] | None = None  # gets the function's name and arguments

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Inside, this thread sees the real file system."""
        before, self.local.real = getattr(self.local, "real", False), True
        try:
            yield
        finally:
            self.local.real = before

    def install(self, imports: ImportWatcher) -> None:
        self._patch(io, "open", self._open, reads_only=False)
        builtins.open = io.open
        self._patch(os, "open", self._open_descriptor, reads_only=False)
        for name in _READERS:
            self._patch(os, name, functools.partial(self._read, name not in _ON_THE_LINK_ITSELF))
        for name in _WRITERS:
            self._patch(os, name, self._write, reads_only=False)
        self._patch(os, "getcwd", lambda real: self.overlay.visible(real()))
        self._patch(os, "listdir", self._list)
        self._patch(os, "scandir", self._scan)
        for name in ("remove", "unlink"):
            self._patch(os, name, functools.partial(self._delete, self.overlay.remove), reads_only=False)
        self._patch(os, "rmdir", functools.partial(self._delete, self.overlay.remove_folder), False)
        for name in ("rename", "replace"):
            self._patch(os, name, self._rename, reads_only=False)
        for name in ("link", "symlink"):
            self._patch(os, name, self._link, reads_only=False)
        # rmtree would otherwise walk by descriptors, which see only one of the two layers.
        vars(shutil).update(_use_fd_functions=False, _rmtree_impl=vars(shutil)["_rmtree_unsafe"])
        imports.after("sqlite3", lambda module: self._patch(module, "connect", self._database, False))
        imports.after("h5py", lambda module: self._patch(module.File, "__init__", self._hdf5, False))

    def _patch(self, owner: Any, name: str, route: Callable[..., Any], reads_only: bool = True) -> None:
        real = getattr(owner, name, None)
        if real is None:
            return

        @functools.wraps(real)
        def routed(*args: Any, **kwargs: Any) -> Any:
            is_real = getattr(self.local, "real", False)
            if self.on_call and not is_real:
                self.on_call(name, *args, *kwargs.values())
            if is_real or (reads_only and self.overlay.untouched):
                return real(*args, **kwargs)
            with self.suspended():
                return route(real, *args, **kwargs)

        # As with the built-in that it replaces, storing it in a class must not make it a method.
        setattr(owner, name, routed if isinstance(owner, type) else staticmethod(routed))
        for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_dir_fd):
            if real in supported:
                supported.add(getattr(owner, name))

    def _absolute(self, path: Any, folder_descriptor: int | None = None, follow: bool = True) -> str:
        path = os.fsdecode(path)
        if not path:
            raise FileNotFoundError(2, os.strerror(2), path)
        if folder_descriptor is not None:
            path = os.path.join(os.readlink(f"/proc/self/fd/{folder_descriptor}"), path)
        folder, name = os.path.split(os.path.abspath(path))
        if self.overlay.is_shared(folder):
            return self.overlay.visible(os.path.join(folder, name))
        return str(os.path.realpath(path)) if follow else os.path.join(os.path.realpath(folder), name)

    def _open(self, real: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        writes = bool(set(mode) & set("wax+"))
        if isinstance(file, int) or (not writes and self.overlay.untouched):
            return real(file, mode, *args, **kwargs)
        if kwargs.get("opener"):  # it opens through os.open, which is routed in its turn
            self.local.real = False
            return real(file, mode, *args, **kwargs)
        path = self._absolute(file)
        if not writes:
            changed = path in self.overlay.written or os.path.lexists(path)
            actual = self.overlay.for_reading(path) if changed else path
            return real(file if actual == path else actual, mode, *args, **kwargs)
        if self.overlay.is_shared(path):
            return real(file, mode, *args, **kwargs)
        stream = real(self.overlay.for_writing(path, keep_contents="w" not in mode), mode, *args, **kwargs)
        return self.on_text_file(path, stream) if isinstance(stream, io.TextIOWrapper) else stream

    def _open_descriptor(
        self, real: Callable[..., int], path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
    ) -> int:
        path = self._absolute(path, dir_fd)
        if flags & _WRITE_FLAGS:
            return real(self.overlay.for_writing(path, keep_contents=not flags & os.O_TRUNC), flags, mode)
        return real(self.overlay.for_reading(path), flags, mode)

    def _read(self, follow: bool, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(path, int):
            follow = follow and kwargs.get("follow_symlinks", True)
            path = self.overlay.for_reading(self._absolute(path, kwargs.pop("dir_fd", None), follow))
        return real(path, *args, **kwargs)

    def _write(self, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(path, int):
            path = self.overlay.for_writing(self._absolute(path, kwargs.pop("dir_fd", None)))
        return real(path, *args, **kwargs)

    def _list(self, real: Callable[..., Any], path: Any = None) -> Any:
        if isinstance(path, int):
            return real(path)
        names = self.overlay.names_in(self._absolute(path or os.curdir))
        return [os.fsencode(name) for name in names] if isinstance(path, bytes) else names

    def _scan(self, real: Callable[..., Any], path: Any = None) -> Any:
        if isinstance(path, int):
            return real(path)
        return _Listing(iter([_Entry(path or os.curdir, name) for name in self._list(os.listdir, path)]))

    def _delete(
        self, hide: Callable[[str], None], real: Callable[..., None], path: Any, *, dir_fd: int | None = None
    ) -> None:
        path = self._absolute(path, dir_fd, follow=False)
        real(path) if self.overlay.is_shared(path) else hide(path)

    def _rename(self, real: Callable[..., None], src: Any, dst: Any, **folders: int | None) -> None:
        source = self._absolute(src, folders.get("src_dir_fd"), follow=False)
        target = self._absolute(dst, folders.get("dst_dir_fd"), follow=False)
        both_shared = self.overlay.is_shared(source) and self.overlay.is_shared(target)
        (real if both_shared else self.overlay.rename)(source, target)

    def _link(self, real: Callable[..., None], src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        target = self._absolute(dst, follow=False)
        if not self.overlay.is_shared(target):
            # A write through the link could reach the user's own file.
            raise PermissionError(f"tc-optimize cannot redirect the creation of the link {dst}")
        real(src, dst, *args, **kwargs)

    def _database(self, real: Callable[..., Any], database: Any, *args: Any, **kwargs: Any) -> Any:
        if database not in (":memory:", ""):
            database = self.overlay.for_writing(self._absolute(database))
        return real(database, *args, **kwargs)

    def _hdf5(
        self, real: Callable[..., None], file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> None:
        if isinstance(name, str | bytes | os.PathLike):
            path = self._absolute(name)
            name = self.overlay.for_reading(path) if mode == "r" else self.overlay.for_writing(path)
        real(file, name, mode, *args, **kwargs)
