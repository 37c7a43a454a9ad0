"""Keeps the original's observed runs from a saved search, since they are most of what repeating it would cost.

They are trusted only once a new run of the saved winners agrees with them. No timed run is ever kept.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from ..probes.candidate import Candidate
from ..probes.harness.records import NUMBERS_FILE
from ..probes.journal import Journal
from ..probes.trials import Job, Trial

KEPT_DAYS = 30


class Outdated(Exception):
    """The saved winners do not hold against the kept runs, so the script's inputs may have changed since."""


class KeptRuns(Journal):
    """A cache: where it cannot be read or written, the runs are made again."""

    def __init__(self, key: str, original: Candidate, args: Sequence[str]) -> None:
        super().__init__(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tc-optimize", "kept", key))
        self.original = original, list(args)  # at its real size
        self.recalled = 0

    def recall(self, job: Job, args: Sequence[str]) -> Trial | None:
        with contextlib.suppress(OSError, ValueError):
            if (trial := super().recall(job, args)) and (trial.folder / NUMBERS_FILE).exists():
                self.recalled += 1
                return trial
        return None

    def keep(self, job: Job, args: Sequence[str], trial: Trial) -> Trial:
        return self.add(job, args, trial) if (job.candidate, args) == self.original else trial

    def add(self, job: Job, args: Sequence[str], trial: Trial) -> Trial:
        """Of any version."""
        with contextlib.suppress(OSError):
            # They hold the script and its results.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            return trial if trial.folder.parent == self.folder else super().keep(job, args, trial)
        return trial

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.earlier, self.recalled = {}, 0

    def remove_old_ones(self) -> None:
        """Those of other scripts and versions."""
        with contextlib.suppress(OSError):
            for folder in self.folder.parent.iterdir():
                if folder != self.folder and time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                    shutil.rmtree(folder)
