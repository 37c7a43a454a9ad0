"""Tells a failure of the harness from one of the script."""

import contextlib

from ..errors import BudgetSpent, HarnessError
from ..harness.protocol import HARNESS_FAILED
from ..project.candidate import Candidate
from .runner import REPEAT_TIMEOUT_FACTOR, Runner
from .trial import Job, Trial

# For the imports, which a script that failed before them has not shown.
EXTRA_SECONDS = 10.0


def check_harness(runner: Runner, script: Candidate, observed: Trial) -> None:
    """Raise HarnessError if an observed trial has failed where the script, run as it is, goes on."""
    record = observed.record
    if record.ending == "harness":
        raise HarnessError(record.message)
    if record.ending == "failed" and not record.cut:
        with contextlib.suppress(BudgetSpent):
            (plain,) = runner.run(Job(script, REPEAT_TIMEOUT_FACTOR * observed.seconds + EXTRA_SECONDS))
            if plain.record.ending in ("finished", "deadline"):
                raise HarnessError(HARNESS_FAILED.format(record.message))
