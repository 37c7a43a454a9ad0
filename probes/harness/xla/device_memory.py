"""Takes one jitted call through its stages, and reads each device's memory after each."""

import gc
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from ..protocol import DeviceStage

# The steady state is the median of this many calls, or of as many as fit into these seconds.
STEADY_CALLS = 20
STEADY_SECONDS = 2.0


def _seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    sys.modules["jax"].block_until_ready(action())
    return time.perf_counter() - started


def _readings(stage: str, seconds: float) -> list[DeviceStage]:
    """A call ends when its last device does, so all have the same time. A CPU has no figures on memory."""
    memory = {str(device): device.memory_stats() or {} for device in sys.modules["jax"].local_devices()}
    return [
        DeviceStage(device, stage, seconds, stats.get("bytes_in_use"), stats.get("peak_bytes_in_use"))
        for device, stats in memory.items()
    ]


def measure(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[DeviceStage]:
    """Measure in place of the first call, since XLA remembers what it has tuned for as long as the process lives."""

    def call() -> Any:
        return function(*args, **kwargs)

    def clear() -> None:
        sys.modules["jax"].clear_caches()
        gc.collect()

    stages = _readings("compile", _seconds(function.lower(*args, **kwargs).compile))
    stages += _readings("first run", _seconds(call))
    later = [_seconds(call)]
    while len(later) < STEADY_CALLS and sum(later) < STEADY_SECONDS:
        later.append(_seconds(call))
    stages += _readings("steady state", statistics.median(later))
    return stages + _readings("caches cleared", _seconds(clear))
