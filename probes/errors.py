"""The ways in which a command can end without a result. Each message names the cause and the remedy."""

import re

# Native libraries abort or raise errors of their own, so only their words tell. Linux sends SIGKILL when none is left.
_NO_MEMORY = re.compile(r"(?i)MemoryError|RESOURCE_EXHAUSTED|out of memory|bad_alloc|allocate (\w+ )?memory|SIGKILL")


class Failure(Exception):
    exit_code: int


class UsageError(Failure):
    """Wrong usage, an unreadable script, or an output that the user has edited."""

    exit_code = 2


class ScriptError(Failure):
    """The user's script fails, waits for input, needs the network, or does no circuit work."""

    exit_code = 3


class HarnessError(ScriptError):
    """The script runs, and tc-optimize has failed at observing it."""

    exit_code = 4


class BudgetSpent(Exception):
    """There is no time left for the next trial."""


class Skipped(Exception):
    """An XLA experiment has nothing to tell; the message says why."""


def is_out_of_memory(message: str) -> bool:
    """Tell a process that was refused memory, as under `ulimit` or on a GPU, from a script with a mistake."""
    return bool(_NO_MEMORY.search(message))
