"""Tells a process that was refused memory, as under `ulimit` or on a GPU, from a script with a mistake."""

import dataclasses
import re

from .harness.records import Record

# Native libraries abort or raise errors of their own, so only their words tell. Linux sends SIGKILL when none is left.
_REFUSALS = re.compile(r"(?i)MemoryError|RESOURCE_EXHAUSTED|out of memory|bad_alloc|allocate (\w+ )?memory|SIGKILL")


def with_cause(record: Record) -> Record:
    if record.ending == "failed" and _REFUSALS.search(record.message):
        return dataclasses.replace(record, ending="memory")
    return record
