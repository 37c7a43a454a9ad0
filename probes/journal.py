"""Keeps finished trials on disk, so that a command that was cut short need not repeat them."""

import dataclasses
import hashlib
import json
import shutil
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from .trials import Job, Trial

_TRIAL = TypeAdapter(Trial)
_ENTRY = "trial.json"


def _key(job: Job, args: Sequence[str]) -> str:
    return hashlib.sha256(ascii((job.candidate, job.settings, job.max_memory, args)).encode()).hexdigest()


def _is_timed(job: Job) -> bool:
    """Such a trial is never kept: the machine's speed may have changed, and only one side would show it."""
    probes_xla = any(map(job.settings.get, ("cache", "xla_flags", "device_probe"))) and not job.settings.get("lenient")
    return probes_xla or not job.settings.get("observe")


class Journal:
    """Its owner removes the folder when the environment changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.earlier = {path.parent.stem: path for path in sorted(folder.glob(f"*/{_ENTRY}"))}

    def recall(self, job: Job, args: Sequence[str]) -> Trial | None:
        if (path := self.earlier.pop(_key(job, args), None)) is None:
            return None
        entry = json.loads(path.read_bytes())
        trial = _TRIAL.validate_python(entry["trial"])
        script = job.candidate.script
        # The script and what it brings are in the key; its other modules are read from the disk.
        modules = {script.parent / name for name in trial.record.modules} - {script}
        brought = {Path(name).name for name in job.candidate.files}
        modules = {module for module in modules if module.exists() or module.name not in brought}
        if all(module.exists() and module.stat().st_ctime < entry["started"] for module in modules):
            return trial
        shutil.rmtree(path.parent)
        return None

    def keep(self, job: Job, args: Sequence[str], trial: Trial) -> Trial:
        if _is_timed(job) or not trial.finished:
            return trial
        # Later jobs name this folder in their settings, so they are recalled only together with this very trial.
        kept = dataclasses.replace(trial, folder=self.folder / f"{_key(job, args)}.{uuid.uuid4().hex}")
        shutil.copytree(trial.folder, kept.folder, ignore=shutil.ignore_patterns("files", "tmp", "home"))
        entry = {"started": time.time() - trial.seconds, "trial": dataclasses.asdict(kept)}
        draft = kept.folder / "draft"
        draft.write_text(json.dumps(entry, default=str))
        draft.replace(kept.folder / _ENTRY)
        return kept
