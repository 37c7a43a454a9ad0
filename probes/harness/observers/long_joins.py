"""Joins a long list of JAX's arrays in blocks, and projects the time that compiling for the whole list would take.

That time grows faster than the list: to minutes for a history of some thousand steps, in every trial. The projection is
in proportion to the list, and so a lower bound.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

from ..values import shape_of
from .gates import is_traced
from .loops import Loops

JOINS = ("stack", "concatenate", "hstack", "vstack")
# So many arrays are joined at once, to see how long that takes.
SAMPLE = 1024
BLOCK = 128


class LongJoins:
    def __init__(self, loops: Loops) -> None:
        self.loops = loops

    def attach(self, jax: Any) -> None:
        self.concatenate = jax.numpy.concatenate
        for name in JOINS:
            setattr(jax.numpy, name, self._capped(getattr(jax.numpy, name)))

    def _in_blocks(self, join: Callable[..., Any], arrays: Any, *args: Any, **options: Any) -> Any:
        blocks = [join(arrays[start : start + BLOCK], *args, **options) for start in range(0, len(arrays), BLOCK)]
        if len(blocks) == 1:
            return blocks[0]
        if join.__name__ != "stack":
            return self._in_blocks(join, blocks, *args, **options)
        return self._in_blocks(self.concatenate, blocks, args[0] if args else options.get("axis", 0))

    def _capped(self, join: Callable[..., Any]) -> Callable[..., Any]:
        compiled: set[tuple[int, tuple[int, ...]]] = set()

        @functools.wraps(join)
        def capped(*args: Any, **options: Any) -> Any:
            if not args or type(args[0]) not in (list, tuple) or len(args[0]) <= SAMPLE or is_traced():
                return join(*args, **options)
            arrays, started, projected = args[0], time.perf_counter(), 0.0
            if (kind := (len(arrays), shape_of(arrays[0]))) not in compiled:
                compiled.add(kind)
                join(arrays[:SAMPLE], *args[1:], **options)
                projected = (time.perf_counter() - started) * len(arrays) / SAMPLE
            result = self._in_blocks(join, *args, **options)
            rest = max(0.0, projected - (time.perf_counter() - started))
            self.loops.skipped_seconds += rest
            self.loops.skipped_staging += rest
            return result

        return capped
