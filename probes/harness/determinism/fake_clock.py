"""The clock that the user's code reads in a verification trial.

It advances by a fixed tick per reading, so two scripts that read it alike see the same times. A run with the other
clock shows which outputs are clock readings.
"""

import datetime
import functools
import time
import timeit
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

# The start and the tick of each clock. None is round, since Python prints a time without a fraction in other words.
USUAL = 1_700_000_000.123456, 1.003e-3
OTHER = 1_700_003_661.654321, 0.737373
# For the readings that seeds are made from. It is the same in every trial, whatever else the script times.
FOR_SEEDS = 1_700_000_000.101, 1.1e-6


class Clock:
    def __init__(self, start: float, tick: float) -> None:
        self.start, self.tick = start, tick
        self.readings = 0
        self.pattern = 0  # a checksum of the order in which the call sites have asked for the time
        self.sites: dict[int, int] = {}
        self.functions = self._functions()

    def read(self) -> float:
        self.readings += 1
        return self.start + (self.readings - 1) * self.tick

    def note_site(self, index: int) -> None:
        self.pattern = zlib.crc32(b"%d " % self.sites.setdefault(index, len(self.sites)), self.pattern)

    def replacement(self, callee: Any, name: str) -> Callable[..., Any] | None:
        """If `callee`, a plain function or method, reads the time, return a version of it that reads this clock."""
        if name in ("now", "today", "utcnow") and isinstance(owner := getattr(callee, "__self__", None), type):
            if issubclass(owner, datetime.datetime):  # also the time stamps of pandas
                return lambda tz=None: owner.fromtimestamp(self.read(), tz)
            if issubclass(owner, datetime.date):
                return lambda: owner.fromtimestamp(self.read())
        return self.functions.get(callee)

    def _functions(self) -> dict[Any, Callable[..., Any]]:
        table: dict[Any, Callable[..., Any]] = {}
        for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"):
            table[getattr(time, name)] = lambda *_: self.read()
            table[getattr(time, f"{name}_ns")] = lambda *_: int(self.read() * 1e9)
        for convert in (time.ctime, time.localtime, time.gmtime):
            table[convert] = lambda at=None, convert=convert: convert(self.read() if at is None else at)
        table[time.asctime] = lambda at=None: time.asctime(at or time.localtime(self.read()))
        table[time.strftime] = lambda form, at=None: time.strftime(form, at or time.localtime(self.read()))
        for measure in (timeit.timeit, timeit.repeat):
            table[measure] = functools.partial(measure, timer=self.read)
        return table

    def as_module(self) -> SimpleNamespace:
        return SimpleNamespace(**{name: self.functions.get(f, f) for name, f in vars(time).items() if callable(f)})
