"""The cores and the memory that this process may use, and how much of them is in use."""

import contextlib
import functools
import os
import platform
import re
from collections.abc import Iterable

import psutil

from ..harness import host_memory

# A trial must leave this fraction free: of the machine, and of each cgroup around it.
FREE_FRACTION = 0.1
# A process that has opened one of these holds a GPU of NVIDIA's or of AMD's.
GPU_FILE = re.compile(r"/dev/(nvidia\d+|kfd|dxg)")


def _own_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    return len(_own_cores())


def busy_seconds() -> float:
    """Return how long those cores together have worked, for any process, since the machine started."""
    cores = _own_cores()
    return float(sum(x.user + x.nice + x.system for at, x in enumerate(psutil.cpu_times(percpu=True)) if at in cores))


@functools.cache
def _cgroups() -> list[host_memory.Cgroup]:
    return list(host_memory.limiting_cgroups())


def _memories() -> list[tuple[int, int]]:
    """Return the available and the total bytes, of the machine and of each limit within it."""
    machine = psutil.virtual_memory()
    return [(machine.available, machine.total), *((group.available_bytes(), group.limit) for group in _cgroups())]


def available_bytes() -> int:
    return min(available for available, _ in _memories())


def scarce_bytes() -> int | None:
    """Return what is still available, if that is less than a trial must leave."""
    return min((available for available, total in _memories() if available < FREE_FRACTION * total), default=None)


def holds_gpu(pids: Iterable[int]) -> bool:
    """Look from outside, since a run that dies reports nothing."""
    for pid in pids:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as files:
            if any(GPU_FILE.fullmatch(os.readlink(file)) for file in files):
                return True
    return False


def hardware() -> str:
    memory = host_memory.total_bytes() / 2**30
    return f"{platform.system()} {platform.machine()}, {core_count()} cores, {memory:.3g} GiB"
