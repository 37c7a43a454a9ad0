"""Tells a process that was refused memory, as under `ulimit` or on a GPU, from a script with a mistake."""

import dataclasses
import re

from .harness.records import Record

# Native libraries abort or raise errors of their own, so only their words tell: Python, NumPy and LLVM, XLA, C++, libc.
_REFUSALS = re.compile(
    r"MemoryError|unable to allocate|RESOURCE_EXHAUSTED|out of memory|bad_alloc|cannot allocate memory", re.IGNORECASE
)


def with_cause(record: Record) -> Record:
    if record.ending == "failed" and _REFUSALS.search(record.message):
        last = record.message.strip().splitlines()[-1]
        return dataclasses.replace(record, ending="memory", message=f"it ran out of memory ({last})")
    return record
