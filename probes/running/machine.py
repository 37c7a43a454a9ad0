"""The cores that this process may use, and how much they have worked."""

import os

import psutil


def _own_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    return len(_own_cores())


def busy_seconds() -> float:
    """Return how long those cores together have worked, for any process, since the machine started."""
    cores = _own_cores()
    return float(sum(x.user + x.nice + x.system for at, x in enumerate(psutil.cpu_times(percpu=True)) if at in cores))
