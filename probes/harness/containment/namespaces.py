"""Isolates a trial in Linux namespaces: its own processes, its own loopback, and a copy-on-write view of the disk.

Every mount becomes read-only first, so a folder that cannot get an overlay refuses writes. Each step raises OSError
where the system does not allow it.
"""

import contextlib
import errno
import fcntl
import os
import re
import socket
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from ..protocol import WORK_FOLDER
from .linux import call

_NEW_MOUNTS, _NEW_USER, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE, _NO_SUID_DEVICES_OR_PROGRAMS = 0x1000, 0x4000, 0x40000, 0xE
_MOUNT_SETATTR, _FROM_CWD, _WITH_SUBMOUNTS, _READ_ONLY = 442, -100, 0x8000, 1
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_CAPABILITIES_VERSION = 0x20080522
# They hold devices and sockets, which do not work through an overlay.
_NEVER_OVERLAID = tuple(map(Path, ("/proc", "/sys", "/dev", "/run")))
_SHARED_MEMORY = Path("/dev/shm")


def enter(allow_network: bool) -> None:
    """Leave the user's namespaces. The next child of this process is the first of a new family of processes."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "only Linux has namespaces")
    user, group = os.geteuid(), os.getegid()
    call("unshare", _NEW_USER | _NEW_PIDS | (0 if allow_network else _NEW_NETWORK))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    if not allow_network:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _mount_points() -> set[Path]:
    def unescaped(word: bytes) -> Path:
        return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), word)))

    return {unescaped(line.split()[4]) for line in Path("/proc/self/mountinfo").read_bytes().splitlines()}


def _folders_to_overlay(places: Sequence[Path]) -> set[Path]:
    """Choose the top-level folders and the largest around each place. Linux refuses one with a mount inside."""
    with_mounts = {folder for point in _mount_points() for folder in point.parents}
    chosen = set()
    for place in [*(path for path in Path("/").iterdir() if not path.is_symlink()), *places, _SHARED_MEMORY]:
        top = next((x for x in [*reversed(place.parents), place] if x not in with_mounts), None)
        is_special = any(map(place.is_relative_to, _NEVER_OVERLAID)) and not place.is_relative_to(_SHARED_MEMORY)
        if top and not is_special and os.path.isdir(top):
            chosen.add(top)
    return chosen


def _set_read_only(path: bytes, is_read_only: bool, flags: int = 0) -> None:
    change = struct.pack("QQQQ", *((_READ_ONLY, 0) if is_read_only else (0, _READ_ONLY)), 0, 0)
    call("syscall", _MOUNT_SETATTR, _FROM_CWD, path, flags, change, len(change))


def _handle(path: Path | str) -> bytes:
    """Name a folder in a way that later mounts do not hide, and that has no commas or colons."""
    return b"/proc/self/fd/%d" % os.open(path, os.O_PATH)


def _overlay(folder: Path, upper: Path, work: Path) -> None:
    for path in (upper, work):
        path.mkdir(parents=True, exist_ok=True)
    options = b"lowerdir=%b,upperdir=%b,workdir=%b,userxattr" % (_handle(folder), _handle(upper), _handle(work))
    call("mount", b"overlay", bytes(folder), b"overlay", 0, options)


def mount_overlays(upper: Path, writable: Sequence[str], needed: Sequence[Path], named: Sequence[Path]) -> None:
    """Send all writes to `upper`, under their whole paths, except those to the `writable` folders.

    The first of those holds `upper`. The `needed` folders must get an overlay; the `named` places get one if they can.
    """
    os.setxattr(upper, "user.tc_optimize", b"")  # an overlay marks removed folders with such attributes
    call("unshare", _NEW_MOUNTS)
    call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
    folders, cwd = _folders_to_overlay([*needed, *named]), os.getcwd()
    _set_read_only(b"/", True, _WITH_SUBMOUNTS)
    for path in map(os.fsencode, writable):
        call("mount", path, path, None, _BIND, None)
        _set_read_only(path, False)
    handles = {os.fsencode(path): _handle(path) for path in writable}
    scratch = Path(os.fsdecode(handles[os.fsencode(writable[0])]))
    mounted = []
    for number, folder in enumerate(sorted(folders)):
        with contextlib.suppress(OSError):
            inside = upper.relative_to(writable[0]) / folder.relative_to("/")
            _overlay(folder, scratch / inside, scratch / WORK_FOLDER / str(number))
            mounted.append(folder)
    for path, handle in handles.items():
        call("mount", handle, path, None, _BIND, None)
    call("mount", b"proc", b"/proc", b"proc", _NO_SUID_DEVICES_OR_PROGRAMS, None)
    os.chdir(cwd)
    for folder in (folder for folder in needed if not any(map(folder.is_relative_to, mounted))):
        raise OSError(errno.EROFS, "no overlay can be mounted", str(folder))
    if os.geteuid():  # the namespace has given powers that the user does not have
        call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))
