"""The clock that the user's code reads in a verification trial.

It advances by a fixed tick per reading. Two runs with different ticks show which outputs are
clock readings, and a seed or a file name made from the time is the same on both sides.
"""

import datetime
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

_EPOCH = 1_700_000_000.0


class Clock:
    def __init__(self, tick: float) -> None:
        self.tick = tick
        self.readings = 0

    def read(self) -> float:
        self.readings += 1
        return _EPOCH + (self.readings - 1) * self.tick

    def replacements(self) -> dict[Any, Callable[..., Any]]:
        """Each real clock function, and what the user's code calls instead."""
        table: dict[Any, Callable[..., Any]] = {}
        for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time"):
            table[getattr(time, name)] = self.read
            table[getattr(time, f"{name}_ns")] = lambda: int(self.read() * 1e9)
        for convert in (time.ctime, time.localtime, time.gmtime):
            table[convert] = lambda at=None, convert=convert: convert(self.read() if at is None else at)
        table[time.asctime] = lambda at=None: time.asctime(at or time.localtime(self.read()))
        table[time.strftime] = lambda form, at=None: time.strftime(form, at or time.localtime(self.read()))
        for now in (datetime.datetime.now, datetime.datetime.today, datetime.datetime.utcnow):
            table[now] = lambda tz=None: datetime.datetime.fromtimestamp(self.read(), tz)
        return table

    def as_module(self) -> SimpleNamespace:
        table = self.replacements()
        members = vars(time).items()
        return SimpleNamespace(**{name: table.get(f, f) for name, f in members if callable(f)})
