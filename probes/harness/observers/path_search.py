"""Stops a long path search of cotengra's once its pace is known, and projects the time that it would have taken."""

import functools
import time
from collections.abc import Callable, Iterator, Sized
from typing import Any

from .loops import Loops

# The search runs for at least so long and so many tries after its first, which starts its workers.
SAMPLE_SECONDS = 2.0
FEWEST_TRIES = 8
# With a larger tensor, a better path may change the script's pace or memory by much, so the search goes on.
MOST_ELEMENTS = 2**22


class PathSearches:
    def __init__(self, loops: Loops) -> None:
        self.loops = loops
        self.cut = False

    def attach(self, hyper: Any) -> None:
        for name in ("_gen_results", "_gen_results_parallel"):
            if tries := getattr(hyper.HyperOptimizer, name, None):
                setattr(hyper.HyperOptimizer, name, self._capped(tries))

    def _capped(self, tries: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
        @functools.wraps(tries)
        def capped(optimizer: Any, repeats: Sized, *args: Any) -> Iterator[Any]:
            times = [time.perf_counter()]
            for result in tries(optimizer, repeats, *args):
                yield result
                times.append(time.perf_counter())
                if (rest := _seconds_left(optimizer, times, len(repeats))) > self.loops.plan.longest_path_search:
                    self.cut = True
                    self.loops.skipped_seconds += rest
                    self.loops.skipped_staging += rest
                    return

        return capped


def _seconds_left(optimizer: Any, times: list[float], most_tries: int) -> float:
    """Project the rest of a search. Return 0 if that is unknown, or if the search must not be stopped."""
    done, limit = len(times) - 1, optimizer.max_time
    if done <= FEWEST_TRIES or times[-1] - times[1] < SAMPLE_SECONDS or isinstance(limit, str):
        return 0.0
    if optimizer.best.get("size", float("inf")) > MOST_ELEMENTS:
        return 0.0
    rest = (times[-1] - times[done // 2]) / (done - done // 2) * (most_tries - done)
    return rest if limit is None else float(min(rest, limit - (times[-1] - times[0])))
