"""Keeps the original's observed runs from a saved search, since they are most of what repeating it would cost.

They serve while the files and variables that the script read are the same, and only once a new run of the saved
winners agrees with them. No timed run is ever kept.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from ..probes.candidate import Candidate
from ..probes.harness.records import NUMBERS_FILE, Record
from ..probes.journal import Journal
from ..probes.trials import Job, Trial

KEPT_DAYS = 30

_STAMP_FILE = "stamp"
_OF_THE_LIBRARIES = re.compile(r"(JAX|XLA)_\w+|PYTHONPATH|CUDA_VISIBLE_DEVICES")


class Outdated(Exception):
    """The saved winners do not hold against the kept runs, so the script's inputs may have changed since."""


def sources_of(original: Candidate, record: Record) -> list[bytes]:
    """The script and the user's modules that it loaded."""
    names = [name for name in sorted(record.modules) if name != original.script.name and original.has(name)]
    return [original.source, *map(original.content_of, names)]


def _state_of(path: str) -> object:
    try:
        if path.endswith(os.sep):
            return sorted(os.listdir(path))
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return stat.S_ISDIR(status.st_mode) or (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _stamp(original: Candidate, record: Record) -> str:
    """Of what a run depends on, apart from its source and its arguments."""
    quoted = {word.decode() for x in sources_of(original, record) for word in re.findall(rb"['\"](\w+)(?=['\"])", x)}
    variables = sorted(item for item in os.environ.items() if item[0] in quoted or _OF_THE_LIBRARIES.fullmatch(item[0]))
    return hashlib.sha256(ascii((variables, [_state_of(path) for path in record.inputs])).encode()).hexdigest()


class KeptRuns(Journal):
    """A cache: where it cannot be read or written, the runs are made again."""

    def __init__(self, key: str, original: Candidate, args: Sequence[str]) -> None:
        super().__init__(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tc-optimize", "kept", key))
        self.original = original, list(args)  # at its real size
        self.recalled = 0

    def recall(self, job: Job, args: Sequence[str]) -> Trial | None:
        with contextlib.suppress(OSError, ValueError):
            if (trial := super().recall(job, args)) and (trial.folder / NUMBERS_FILE).exists():
                if (trial.folder / _STAMP_FILE).read_text() == _stamp(self.original[0], trial.record):
                    self.recalled += 1
                    return trial
                shutil.rmtree(trial.folder)
        return None

    def keep(self, job: Job, args: Sequence[str], trial: Trial) -> Trial:
        return self.add(job, args, trial) if (job.candidate, args) == self.original else trial

    def add(self, job: Job, args: Sequence[str], trial: Trial) -> Trial:
        """Of any version."""
        with contextlib.suppress(OSError):
            # They hold the script and its results.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            if trial.folder.parent != self.folder:
                (trial.folder / _STAMP_FILE).write_text(_stamp(self.original[0], trial.record))
                return super().keep(job, args, trial)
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
