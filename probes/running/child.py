"""Starts one trial, and holds it to its limits on time and memory."""

import contextlib
import dataclasses
import json
import math
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
from pydantic import TypeAdapter

from ..errors import is_out_of_memory
from ..harness import launch
from ..harness.containment.process_tree import SIGNALLED, kill_descendants
from ..harness.protocol import COMMAND_VARIABLE, RECORD_FILE, Record, TrialPlan
from .budget import GRACE_SECONDS
from .machine import busy_seconds, core_count, holds_gpu, scarce_bytes
from .trial import Job, Trial

# A trial's memory is slow to add up. What is free is quick to read, and decides if it falls by a tenth while scarce.
MEMORY_POLL_SECONDS = 0.5
FREE_MEMORY_POLL_SECONDS = 0.1
FALLING = 0.9

_OVER_THE_LIMIT = "it needs more memory than --max-memory allows"
_RECORD = TypeAdapter(Record)


class Child:
    """The process of one trial."""

    held_gpu = False

    def __init__(self, job: Job, plan: TrialPlan, environment: dict[str, str], python: str) -> None:
        self.job, self.plan, self.folder = job, plan, Path(plan.scratch)
        (self.folder / "plan.json").write_text(json.dumps(dataclasses.asdict(plan)))
        self.peak_bytes = 0  # on the host
        self.left = math.inf  # the free memory, while it is scarce
        self.stopped: Record | None = None
        self.busy_before = busy_seconds()
        self.started = self.measured = self.looked = time.perf_counter()
        with open(self.folder / "stdout", "wb") as out, open(self.folder / "stderr", "wb") as err:
            self.process = subprocess.Popen(
                [python, launch.__file__, str(self.folder / "plan.json")],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=environment | {COMMAND_VARIABLE: str(os.getpid())},
                start_new_session=True,
            )

    def poll(self) -> Trial | None:
        pid, status, usage = os.wait4(self.process.pid, os.WNOHANG)
        now = time.perf_counter()
        if pid:
            self.process.returncode = os.waitstatus_to_exitcode(status)
            self.kill()
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            # A child starts with its parent's peak, so a figure that is no higher says nothing about it.
            if self.peak_bytes and usage.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
                peak = 0
            seconds, foreign = now - self.started, busy_seconds() - self.busy_before - usage.ru_utime - usage.ru_stime
            load = max(0.0, foreign / seconds / core_count())
            record = self.record()
            peak = record.device_peak_bytes or max(peak, self.peak_bytes)
            return Trial(record, seconds - record.overhead, peak, self.folder, "", load, self.held_gpu)
        if now - self.looked > FREE_MEMORY_POLL_SECONDS:
            self.looked, left = now, scarce_bytes()
            if (left is not None and left < FALLING * self.left) or now - self.measured > MEMORY_POLL_SECONDS:
                self.measured, self.left = now, math.inf if left is None else left
                self._check_memory()
        if now - self.started > self.plan.deadline + GRACE_SECONDS:
            self._stop("deadline", "in a call that does not return")
        return None

    @property
    def _signal(self) -> signal.Signals | None:
        """The signal that ended the supervisor or the script."""
        code = self.process.returncode
        return next((x for x in signal.Signals if code in (-x, SIGNALLED + x)), None)

    @property
    def was_killed(self) -> bool:
        """Whether it was killed from outside, which says nothing about the code that it ran."""
        return not self.stopped and self._signal in (signal.SIGKILL, signal.SIGTERM)

    def _check_memory(self) -> None:
        used = 0
        with contextlib.suppress(psutil.NoSuchProcess):
            family = psutil.Process(self.process.pid).children(recursive=True)
            self.held_gpu = self.held_gpu or holds_gpu(member.pid for member in family)
            used = sum(member.memory_info().rss for member in family)
        self.peak_bytes = max(self.peak_bytes, used)
        if self.job.max_memory and self.peak_bytes > self.job.max_memory and not self.held_gpu:
            self._stop("memory", _OVER_THE_LIMIT)
        elif used > self.left:  # otherwise others have filled the memory, and it does no harm
            self._stop("memory", f"it held {used / 1e9:.1f} GB when only {self.left / 1e9:.1f} GB of memory were left")

    def _stop(self, ending: str, message: str) -> None:
        self.stopped = self.stopped or Record(ending=ending, message=message)
        self.kill()

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_descendants(self.process.pid)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def record(self) -> Record:
        record = self._record()
        # With a GPU, only the record tells whose memory counts.
        peak = record.device_peak_bytes or (self.peak_bytes if self.held_gpu else 0)
        if self.job.max_memory and peak > self.job.max_memory:
            return dataclasses.replace(record, ending="memory", message=_OVER_THE_LIMIT)
        if record.ending == "failed" and is_out_of_memory(record.message):
            return dataclasses.replace(record, ending="memory")
        return record

    def _record(self) -> Record:
        path, code = self.folder / RECORD_FILE, self.process.returncode
        if self.stopped:
            return self.stopped
        if not path.exists():
            cause = f"by signal {self._signal.name}" if self._signal else f"with status {code}"
            errors = (self.folder / "stderr").read_text(errors="replace").strip().splitlines()
            return Record(ending="failed", message=" ".join([f"the process ended {cause}.", *errors[-1:]]))
        record = _RECORD.validate_python(json.loads(path.read_bytes()))
        if record.ending == "finished" and record.digest != self.job.candidate.digest:
            return Record(ending="failed", message="the trial ran another source than it was given")
        return record
