"""Runs candidates in fresh child processes, here or on a cluster, unless a cache has the result."""

import contextlib
import copy
import dataclasses
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import BudgetSpent, UsageError
from ..project.candidate import Candidate
from . import scratch
from .budget import Budget
from .executor import Executor
from .interpreter import Interpreter
from .trial import Job, Trial
from .trial_cache import TrialCache

if TYPE_CHECKING:  # Ray is optional
    from .ray.cluster import Cluster

# A run that is observed again may take this many times as long as it did.
REPEAT_TIMEOUT_FACTOR = 2

_ISOLATIONS = {
    "namespaces": "Linux namespaces, with overlays",
    "landlock": "a copy of the project, with Landlock",
    "copy": "a copy of the project, with no protection by the kernel",
}


class Runner:
    """Runs the trials of one command, all with the same arguments for the script."""

    cache: TrialCache | None = None  # a background run sets it on the class

    def __init__(self, executor: Executor, args: Sequence[str]) -> None:
        self.executor, self.budget, self.scratch = executor, executor.budget, executor.scratch
        self.args = tuple(args)
        self.isolations: set[str] = set()  # that its trials have had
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
        interpreter: Interpreter | None = None,
    ) -> Iterator["Runner"]:
        """Make a runner and its scratch space. `ray` is the address of a cluster to run the trials on."""
        with scratch.space() as folder, contextlib.ExitStack() as stack:
            runner = cls(Executor(folder, Budget(budget), allow_network), args)
            if interpreter is not None:
                runner.interpreter, runner.executor.python = interpreter, interpreter.path
            if ray is not None:
                if importlib.util.find_spec("ray") is None:
                    raise UsageError("--ray needs Ray. Install tc-optimize with its extra: pip install '.[ray]'")
                from .ray.cluster import Cluster

                runner.cluster = stack.enter_context(Cluster.open(ray, runner.executor))
            yield runner

    def with_args(self, args: Sequence[str]) -> "Runner":
        """Return a runner that gives the script other arguments, and shares the budget and all else."""
        other = copy.copy(self)
        other.args = tuple(args)
        return other

    @property
    def circumstances(self) -> dict[str, str]:
        """What a report says of the isolation, and in place of the facts of this machine and this Python."""
        other = self.cluster.describe() if self.cluster else self.interpreter.versions if self.interpreter else {}
        return other | {"isolation": "; ".join(text for kind, text in _ISOLATIONS.items() if kind in self.isolations)}

    def run(self, *given: Job) -> list[Trial]:
        """Run jobs. Those given together may share the machine, so a timed job is given alone."""
        executor, jobs = self.executor, [dataclasses.replace(job, args=self.args) for job in given]
        cache = None if executor.untrusted or executor.variables or executor.mirrors or self.cluster else self.cache
        done = {at: trial for at, job in enumerate(jobs) if cache and (trial := cache.recall(job))}
        executor.peak_bytes = max([executor.peak_bytes, *(trial.peak_bytes for trial in done.values())])
        executor.side_by_side &= not any(trial.used_accelerator for trial in done.values())
        missing = [at for at in range(len(jobs)) if at not in done]
        with contextlib.closing((self.cluster or executor).run([jobs[at] for at in missing])) as ended:
            for index, trial in ended:
                at, executor.peak_bytes = missing[index], max(executor.peak_bytes, trial.peak_bytes)
                executor.side_by_side &= not trial.used_accelerator
                done[at] = cache.keep(jobs[at], trial) if cache and cache.admits(jobs[at]) else trial
        self.isolations.update(trial.record.isolation for trial in done.values())
        return [done[at] for at in range(len(jobs))]

    def observe_again(self, candidate: Candidate, trial: Trial, seconds: float | None = None, **settings: Any) -> Trial:
        """Run a candidate again with other settings, its loops capped as in `trial`, and no functions replayed."""
        if self.budget.remaining < (seconds or trial.seconds):
            raise BudgetSpent
        caps = [loop.cap for loop in trial.record.loops if loop.cap]
        settings |= {"observe": True, "caps": caps, "replay_inputs": os.devnull}
        factor = REPEAT_TIMEOUT_FACTOR if trial.finished else 1
        return self.run(Job(candidate, seconds or factor * trial.seconds, settings))[0]
