"""What runs on a node of a Ray cluster. Trials there are the same child processes as on the user's machine."""

import contextlib
import dataclasses
import io
import itertools
import os
import shutil
import signal
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import psutil

from ...harness import launch
from ...project.folder_copy import Mirror
from ..budget import Budget
from ..executor import Executor
from ..machine import hardware
from ..trial import Job, Trial

# Results are verified for the user's own versions of these.
_PACKAGES = ("tc-optimize", "tensorcircuit-ng", "jax", "jaxlib", "numpy")

Files = dict[Path, bytes]  # by their place in the command's scratch space


@dataclass(frozen=True)
class Batch:
    """Some jobs of a command, for one node."""

    name: str  # of the command's scratch space on this node
    executor: Executor  # a copy of the command's, with the time that is left as its budget
    jobs: list[Job]
    cwd: Path
    folders: list[Path]
    files: Files


def introduce() -> tuple[dict[str, str], str]:
    """Return this machine's versions, and its hardware in words."""
    return {name: metadata.version(name) for name in _PACKAGES}, hardware()


def read_files(scratch: Path, places: list[Path]) -> Files:
    found = (path for place in places for path in [place, *place.rglob("*")])
    return {path.relative_to(scratch): path.read_bytes() for path in found if path.is_file()}


def write_files(scratch: Path, files: Files) -> None:
    for name, content in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(content)


def sweep(name: str) -> Path:
    """End the trials that a lost worker left behind, and empty the scratch space."""
    scratch = Path(tempfile.gettempdir()).resolve() / name
    for process in psutil.process_iter(["cmdline"]):
        words: list[str] = process.info["cmdline"] or []
        *_, program, plan = ["", "", *words]
        if program == launch.__file__ and Path(plan).is_relative_to(scratch):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    shutil.rmtree(scratch, ignore_errors=True)
    return scratch


def run_batch(batch: Batch, *archives: bytes) -> tuple[list[Trial], Files]:
    """Return the trials, with the files that they left. There is an archive for each of the batch's folders."""
    executor, theirs = batch.executor, batch.executor.scratch
    scratch = executor.scratch = sweep(batch.name)
    scratch.mkdir(mode=0o700)
    try:
        write_files(scratch, batch.files)
        mirrors = {x: Mirror(scratch / f"mirror{index}", x, batch.cwd) for index, x in enumerate(batch.folders)}
        for mirror, archive in zip(mirrors.values(), archives, strict=True):
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                tar.extractall(mirror.place_of(mirror.folder), filter="tar")
            mirror.surround()
        executor.mirrors = list(mirrors.values())
        executor.budget, executor.python = Budget(executor.budget.seconds), sys.executable
        jobs = [_moved(job, mirrors[job.candidate.script.parent], theirs, scratch) for job in batch.jobs]
        trials = [trial for _, trial in sorted(executor.run(jobs), key=lambda ended: ended[0])]
        for trial, name in itertools.product(trials, ("tmp", "home")):  # the script's own, of any size
            shutil.rmtree(trial.folder / name, ignore_errors=True)
        caches = [Path(job.settings["cache"]) for job in jobs if job.settings.get("cache")]
        files = read_files(scratch, [*(trial.folder for trial in trials), *caches, scratch / "matplotlib"])
        for mirror in executor.mirrors:  # XLA's dumps name the script's files
            files |= {x: files[x].replace(bytes(mirror.root), b"") for x in files if x.parent.name == "hlo"}
        return [dataclasses.replace(x, folder=theirs / x.folder.name) for x in trials], files
    finally:
        sweep(batch.name)


def scratch_places(job: Job, scratch: Path) -> dict[str, Path]:
    """Return the settings of a job that point into the scratch space."""
    places = {name: Path(value) for name, value in job.settings.items() if isinstance(value, str)}
    return {name: place for name, place in places.items() if place.is_relative_to(scratch)}


def _moved(job: Job, mirror: Mirror, old: Path, new: Path) -> Job:
    moved = {name: new / place.relative_to(old) for name, place in scratch_places(job, old).items()}
    if "cache" in moved:
        moved["cache"].mkdir(exist_ok=True)
    candidate = dataclasses.replace(job.candidate, script=mirror.place_of(job.candidate.script))
    settings = job.settings | {name: str(place) for name, place in moved.items()}
    return dataclasses.replace(job, candidate=candidate, settings=settings)
