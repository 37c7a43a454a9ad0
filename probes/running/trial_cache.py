"""Keeps observed trials on disk, for a command that is resumed or a saved search that is repeated.

A trial serves while the files and variables that its script read are the same. No timed trial is ever kept.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter

from ..harness.protocol import NUMBERS_FILE, Record
from ..project.candidate import Candidate
from .trial import Job, Trial

KEPT_DAYS = 30

_TRIAL = TypeAdapter(Trial)
_ENTRY = "trial.json"
_OF_THE_LIBRARIES = re.compile(r"(JAX|XLA|TC_RUNTIME)_\w+|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX|CUDA_VISIBLE_DEVICES")


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _key(job: Job) -> str:
    return _digest(job.candidate, job.settings, job.max_memory, job.args)


def _is_timed(job: Job) -> bool:
    """Tell a trial whose time is used. The machine's speed may change, and only one side would show it."""
    tests_xla = any(map(job.settings.get, ("cache", "xla_flags", "measured_call"))) and not job.settings.get("lenient")
    return tests_xla or not job.settings.get("observe")


def sources_of(candidate: Candidate, record: Record) -> list[bytes]:
    """Return the script and the user's modules that it loaded."""
    names = [name for name in sorted(record.modules) if name != candidate.script.name and candidate.has(name)]
    return [candidate.source, *map(candidate.content_of, names)]


def _state_of(path: str) -> object:
    try:
        if path.endswith(os.sep):
            return sorted(os.listdir(path))
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return stat.S_ISDIR(status.st_mode) or (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _files_read(job: Job, record: Record) -> list[str]:
    """List the modules and the files that Python opened, and those that are named, which native code may have read."""
    script, written = job.candidate.script, {item.channel for item in record.items}
    modules = (script.parent / name for name in record.modules if name != script.name)
    quoted = (x for text in sources_of(job.candidate, record) for x in re.findall(rb"['\"]([\w./-]+\.\w+)['\"]", text))
    words = {*map(os.fsdecode, quoted), *(word.rpartition("=")[2] for word in job.args)}
    named = (
        os.path.join(x, word) for word in words if f"file {word}" not in written for x in (script.parent, os.getcwd())
    )
    return [*map(str, modules), *record.inputs, *sorted(filter(os.path.isfile, named))]


def _stamp(job: Job, record: Record) -> str:
    """Digest what a run depends on, apart from the job: the files that it read, and variables that it names."""
    sources = sources_of(job.candidate, record)
    quoted = {x.decode() for text in sources for x in re.findall(rb"['\"](\w+)(?=['\"])", text)}
    variables = sorted(item for item in os.environ.items() if item[0] in quoted or _OF_THE_LIBRARIES.fullmatch(item[0]))
    return _digest(variables, [_state_of(path) for path in _files_read(job, record)])


class TrialCache:
    """Where it cannot be read or written, the trials run again. The runner keeps only the jobs that it `admits`."""

    def __init__(self, folder: Path, admits: Callable[[Job], bool] = lambda _: True) -> None:
        self.folder, self.admits = folder, admits
        self.earlier = {path.parent.stem: path for path in sorted(folder.glob(f"*/{_ENTRY}"))}
        self.recalled = 0

    def recall(self, job: Job) -> Trial | None:
        if (path := self.earlier.pop(_key(job), None)) is None:
            return None
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # a damaged entry is an outdated one
            entry = json.loads(path.read_bytes())
            trial = _TRIAL.validate_python(entry["trial"])
            if (trial.folder / NUMBERS_FILE).exists() and entry["stamp"] == _stamp(job, trial.record):
                self.recalled += 1
                return trial
        shutil.rmtree(path.parent, ignore_errors=True)
        return None

    def keep(self, job: Job, trial: Trial) -> Trial:
        """Store a trial if it may serve again, and return it with its new folder."""
        if _is_timed(job) or not trial.finished or trial.folder.parent == self.folder:
            return trial
        # Later jobs name this folder in their settings, so they are recalled only together with this very trial.
        kept = dataclasses.replace(trial, folder=self.folder / f"{_key(job)}.{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            started = (trial.folder / "source").stat().st_ctime_ns
            read = filter(os.path.isfile, _files_read(job, trial.record))
            if any(os.stat(path).st_ctime_ns > started for path in read):  # the trial may have seen the old content
                return trial
            self.folder.mkdir(0o700, parents=True, exist_ok=True)  # it holds the script and its results
            shutil.copytree(trial.folder, kept.folder, ignore=shutil.ignore_patterns("files", "tmp", "home"))
            entry = {"stamp": _stamp(job, trial.record), "trial": dataclasses.asdict(kept)}
            (draft := kept.folder / "draft").write_text(json.dumps(entry, default=str))
            draft.replace(kept.folder / _ENTRY)
            return kept
        return trial

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.earlier, self.recalled = {}, 0

    def remove_old_neighbours(self) -> None:
        """Delete the caches beside this one, of other scripts and versions, that have long been unused."""
        with contextlib.suppress(OSError):
            for folder in self.folder.parent.iterdir():
                if folder != self.folder and time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                    shutil.rmtree(folder)
