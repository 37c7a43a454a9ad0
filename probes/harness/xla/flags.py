"""Adds XLA flags to a trial, behind whatever the script sets."""

import os
from typing import Any

# In a flag, this stands for the trial's own folder.
SCRATCH = "<scratch>"

_NAME = b"XLA_FLAGS"


def add(flags: list[str], scratch: str) -> None:
    """XLA reads the C environment, so only that changes, and the script sees its own `os.environ`."""
    putenv, unsetenv = os.putenv, os.unsetenv
    added = " ".join(flags).replace(SCRATCH, scratch)

    def put(name: Any, value: Any) -> None:
        if os.fsencode(name) == _NAME:
            value = f"{os.fsdecode(value)} {added}".strip()
        putenv(name, value)

    def unset(name: Any) -> None:
        put(name, "") if os.fsencode(name) == _NAME else unsetenv(name)

    vars(os).update(putenv=put, unsetenv=unset)
    put(_NAME, os.environ.get("XLA_FLAGS", ""))
