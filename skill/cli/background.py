"""Runs `tc-optimize start`, `poll` and `stop`, each of which ends by printing the status of this folder's run."""

from collections.abc import Sequence

from ..assistant.background_run import Run
from ..assistant.status_schema import fitted

# Within the shortest default time-out of a coding assistant's shell, which is 10 s.
DEFAULT_WAIT = 5.0


def run(command: str, script_args: list[str], words: Sequence[str] = (), wait: float = DEFAULT_WAIT) -> None:
    here = Run.here()
    if command == "start":
        here.start([*words, "--", *script_args] if script_args else [*words])
    elif command == "stop":
        here.stop()
    print(fitted(here.status(wait)))
