"""Runs candidates in fresh child processes, within limits on time and memory."""

import contextlib
import dataclasses
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from pydantic import TypeAdapter

from . import scratch
from .candidate import Candidate
from .environment import cache_settings, trial_variables
from .errors import BudgetSpent, UsageError
from .exhaustion import with_cause
from .harness import launch
from .harness.records import MODULES_FOLDER, RECORD_FILE, Plan, Record
from .interpreter import Interpreter
from .machine import busy_seconds, core_count
from .mirror import Mirror

if TYPE_CHECKING:
    from .cluster import Cluster
    from .journal import Journal

# Looking more often takes time from the trial itself.
POLL_SECONDS = 0.03
MEMORY_POLL_SECONDS = 0.5
# Time for a trial to write its record after its deadline, before it is killed.
GRACE_SECONDS = 3.0
# A trial with less time than this cannot even import JAX.
SHORTEST_TRIAL_SECONDS = 2.0
# Trials run side by side only while this many of their peaks fit into the free memory, each.
MEMORY_MARGIN = 3
# A run that is observed again may take this many times as long as it did.
REPEAT_PATIENCE = 2


_RECORD = TypeAdapter(Record)


class Skipped(Exception):
    """A probe has nothing to tell; the message says why."""


@dataclass(frozen=True)
class Job:
    candidate: Candidate
    seconds: float
    settings: dict[str, Any] = field(default_factory=dict)  # fields of the Plan
    max_memory: int | None = None


@dataclass(frozen=True)
class Trial:
    record: Record
    seconds: float
    peak_bytes: int
    folder: Path
    node: str = ""  # of a cluster
    foreign_load: float = 0.0  # the share of the cores that other processes used meanwhile

    @property
    def finished(self) -> bool:
        return self.record.ending == "finished"


class _Child:
    def __init__(self, job: Job, plan: Plan, environment: dict[str, str], python: str) -> None:
        self.job, self.plan, self.folder = job, plan, Path(plan.scratch)
        (self.folder / "plan.json").write_text(json.dumps(dataclasses.asdict(plan)))
        self.peak_bytes = 0
        self.stopped: Record | None = None
        self.busy_before = busy_seconds()
        self.started = self.measured = time.perf_counter()
        with open(self.folder / "stdout", "wb") as out, open(self.folder / "stderr", "wb") as err:
            self.process = subprocess.Popen(
                [python, "-P", launch.__file__, str(self.folder / "plan.json")],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=environment,
                start_new_session=True,
            )

    def poll(self) -> Trial | None:
        pid, status, usage = os.wait4(self.process.pid, os.WNOHANG)
        now = time.perf_counter()
        if pid:
            self.process.returncode = os.waitstatus_to_exitcode(status)
            self.kill()
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            seconds, foreign = now - self.started, busy_seconds() - self.busy_before - usage.ru_utime - usage.ru_stime
            load = max(0.0, foreign / seconds / core_count())
            return Trial(with_cause(self._record()), seconds, max(peak, self.peak_bytes), self.folder, "", load)
        if now - self.measured > MEMORY_POLL_SECONDS:
            self.measured = now
            self._check_memory()
        if now - self.started > self.plan.deadline + GRACE_SECONDS:
            self._stop("deadline", "in a call that does not return")
        return None

    @property
    def was_killed(self) -> bool:
        """From outside, which says nothing about what it ran."""
        return not self.stopped and self.process.returncode in (-signal.SIGKILL, -signal.SIGTERM)

    def _check_memory(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.process.pid)
            used = sum(member.memory_info().rss for member in [root, *root.children(recursive=True)])
            self.peak_bytes = max(self.peak_bytes, used)
        memory = psutil.virtual_memory()
        if self.job.max_memory and self.peak_bytes > self.job.max_memory:
            self._stop("memory", "it needs more memory than --max-memory allows")
        elif memory.available < memory.total / 50 and self.peak_bytes > memory.total / 4:
            self._stop("memory", f"the machine ran out of memory when it held {self.peak_bytes / 1e9:.1f} GB")

    def _stop(self, ending: str, message: str) -> None:
        self.stopped = self.stopped or Record(ending=ending, message=message)
        self.kill()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def _record(self) -> Record:
        path, code = self.folder / RECORD_FILE, self.process.returncode
        if self.stopped:
            return self.stopped
        if not path.exists():
            cause = f"by signal {signal.Signals(-code).name}" if code < 0 else f"with status {code}"
            errors = (self.folder / "stderr").read_text(errors="replace").strip().splitlines()
            return Record(ending="failed", message=" ".join([f"the process ended {cause}.", *errors[-1:]]))
        record = _RECORD.validate_python(json.loads(path.read_bytes()))
        if record.ending == "finished" and record.digest != self.job.candidate.digest:
            return Record(ending="failed", message="the trial ran another source than it was given")
        return record


class Runner:
    """Runs the trials of one command. Its clock is the command's budget."""

    journal: "Journal | None" = None  # a background run sets it on the class

    def __init__(self, scratch: Path, args: Sequence[str], budget: float, allow_network: bool) -> None:
        self.scratch = scratch
        self.args = list(args)
        self.budget = budget
        self.allow_network = allow_network
        self.started = time.perf_counter()
        self.reserve = 0.0  # seconds held back for the last confirmation
        self.count = 0
        self.peak_bytes = 0
        self.side_by_side = True
        # While set, trials get an allow-listed environment, an empty home folder, and no network.
        self.untrusted = False
        self.variables: dict[str, str] = {}  # added to the environment
        self.mirrors: list[Mirror] = []  # a script that lies in one of these runs in it
        self.cluster: Cluster | None = None
        self.interpreter: Interpreter | None = None

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        args: Sequence[str],
        budget: float,
        allow_network: bool,
        ray: str | None = None,
        python: str | os.PathLike[str] | None = None,
    ) -> Iterator["Runner"]:
        """`ray` is the address of a cluster to run the trials on."""
        with scratch.space() as folder, contextlib.ExitStack() as stack:
            runner = cls(folder, args, budget, allow_network)
            if python is not None:
                if ray is not None:
                    raise UsageError("With --ray, each node's own Python runs the trials. Leave out --python.")
                runner.interpreter = Interpreter.find(os.fspath(python))
            if ray is not None:
                if importlib.util.find_spec("ray") is None:
                    raise UsageError("--ray needs Ray. Install tc-optimize with its extra: pip install '.[ray]'")
                from .cluster import Cluster

                runner.cluster = stack.enter_context(Cluster.open(ray, runner))
            yield runner

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    @property
    def remaining(self) -> float:
        return self.budget - self.elapsed - self.reserve - GRACE_SECONDS

    @property
    def hardware(self) -> dict[str, str]:
        """What a report says in place of the user's machine."""
        return self.cluster.describe() if self.cluster else self.interpreter.versions if self.interpreter else {}

    def run(self, *jobs: Job) -> list[Trial]:
        """Jobs given together may share the machine, so a timed job is given alone."""
        journal = None if self.untrusted or self.cluster or self.variables or self.mirrors else self.journal
        done = {at: trial for at, job in enumerate(jobs) if journal and (trial := journal.recall(job, self.args))}
        self.peak_bytes = max([self.peak_bytes, *(trial.peak_bytes for trial in done.values())])
        missing = [at for at in range(len(jobs)) if at not in done]
        run = self.cluster.run if self.cluster else self._run_here
        with contextlib.closing(run([jobs[at] for at in missing])) as ended:
            for index, trial in ended:
                at, self.peak_bytes = missing[index], max(self.peak_bytes, trial.peak_bytes)
                done[at] = journal.keep(jobs[at], self.args, trial) if journal else trial
        return [done[at] for at in range(len(jobs))]

    def _run_here(self, jobs: Sequence[Job]) -> Generator[tuple[int, Trial], None, None]:
        waiting, running, retried = list(enumerate(jobs)), dict[int, _Child](), set[int]()
        try:
            while waiting or running:
                if waiting and len(running) < self._width():
                    index, job = waiting.pop(0)
                    running[index] = self._start(job, sharing=min(len(jobs), self._width()))
                time.sleep(POLL_SECONDS)
                for index, child in list(running.items()):
                    if trial := child.poll():
                        del running[index]
                        scratch.require_room(self.scratch, trial.record)
                        shutil.rmtree(child.folder / "files", ignore_errors=True)
                        if child.was_killed and index not in retried:
                            retried.add(index)
                            waiting.append((index, child.job))
                            continue
                        if trial.record.ending == "deadline" and child.plan.deadline < child.job.seconds:
                            raise BudgetSpent
                        yield index, trial
        finally:
            for child in running.values():
                child.kill()
                child.process.wait()

    def observe_again(self, candidate: Candidate, trial: Trial, seconds: float | None = None, **settings: Any) -> Trial:
        """With other settings, its loops capped as in `trial`, and no functions replayed."""
        if self.remaining < (seconds or trial.seconds):
            raise BudgetSpent
        caps = [loop.cap for loop in trial.record.loops if loop.cap]
        settings |= {"observe": True, "caps": caps, "probe_inputs": os.devnull}
        patience = REPEAT_PATIENCE if trial.finished else 1
        return self.run(Job(candidate, seconds or patience * trial.seconds, settings))[0]

    def _width(self) -> int:
        if not self.side_by_side:
            return 1
        fitting = psutil.virtual_memory().available // max(1, MEMORY_MARGIN * self.peak_bytes)
        return max(1, min(core_count(), fitting))

    def _start(self, job: Job, sharing: int) -> _Child:
        if self.remaining < SHORTEST_TRIAL_SECONDS:
            raise BudgetSpent
        self.count += 1
        folder = self.scratch / str(self.count)
        (folder / "tmp").mkdir(parents=True)
        contents = {job.candidate.script.name: job.candidate.source} | job.candidate.modules
        sources = {name: folder / f"source{at or ''}" for at, name in enumerate(contents)}
        for name, path in sources.items():
            path.write_bytes(contents[name])
        for name, content in job.candidate.files.items():
            (folder / MODULES_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / MODULES_FOLDER / name).write_bytes(content)
        script = str(job.candidate.script)
        mirror = next((x for x in self.mirrors if job.candidate.script.is_relative_to(x.root)), None)
        plan = Plan(
            script=script,
            sources={name: str(path) for name, path in sources.items()},
            copies={copy: module for module, copy in job.candidate.copies.items()},
            args=[mirror.argument(word) for word in self.args] if mirror else self.args,
            scratch=str(folder),
            deadline=min(job.seconds, self.remaining),
            allow_network=self.allow_network and not self.untrusted,
            mirror=(str(mirror.root), str(mirror.folder), str(mirror.cwd)) if mirror else None,
            **job.settings,
        )
        variables = trial_variables(folder, self.variables, self.untrusted) | cache_settings(plan.cache)
        if sharing > 1:
            # With more threads than cores, BLAS spends most of its time waiting for them.
            variables.setdefault("OMP_NUM_THREADS", str(core_count() // sharing))
        return _Child(job, plan, variables, self.interpreter.path if self.interpreter else sys.executable)
