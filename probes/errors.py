"""The ways in which a command can end without a result. Each message names the cause and the remedy."""


class Failure(Exception):
    exit_code: int


class UsageError(Failure):
    """Wrong usage, an unreadable script, or an output that the user has edited."""

    exit_code = 2


class ScriptError(Failure):
    """The user's script fails, waits for input, needs the network, or does no circuit work."""

    exit_code = 3


class BudgetSpent(Exception):
    """There is no time left for the next trial."""
