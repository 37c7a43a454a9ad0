"""Runs jobs on this machine, side by side where its cores and memory allow."""

import os
import sys
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, get_args

from ..errors import BudgetSpent, UsageError
from ..harness.protocol import FILES_FOLDER, MODULES_FOLDER, WORK_FOLDER, Isolation, TrialPlan
from ..project.folder_copy import Mirror
from . import scratch
from .budget import SHORTEST_TRIAL_SECONDS, Budget
from .child import Child
from .child_environment import cache_settings, trial_variables
from .machine import available_bytes, core_count
from .trial import Job, Trial

# Looking more often takes time from the trial itself.
POLL_SECONDS = 0.03
# Trials run side by side only while this many of their peaks fit into the free memory, each.
MEMORY_MARGIN = 3
# A script's own path search may take this fraction of the budget in each trial.
PATH_SEARCH_FRACTION = 1 / 40


def _first_isolation() -> Isolation:
    name = os.environ.get("TC_OPTIMIZE_ISOLATION") or "namespaces"
    if name not in get_args(Isolation):
        raise UsageError(f"TC_OPTIMIZE_ISOLATION is {name!r}. Choose from {', '.join(get_args(Isolation))}.")
    return cast(Isolation, name)


@dataclass
class Executor:
    """Holds what all trials of a command share. A node of a cluster gets a copy."""

    scratch: Path
    budget: Budget
    allow_network: bool
    python: str = sys.executable
    isolation: Isolation = field(default_factory=_first_isolation)  # it gets weaker once a trial cannot have it
    as_module: bool = False
    as_tests: bool = False
    count: int = 0  # of the trials started
    peak_bytes: int = 0  # of the largest trial so far
    side_by_side: bool = True  # until a trial has used an accelerator
    untrusted: bool = False  # trials get an allow-listed environment, an empty home folder, and no network
    variables: dict[str, str] = field(default_factory=dict)  # added to the environment
    mirrors: list[Mirror] = field(default_factory=list)  # a script that lies in one of these runs in it

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[int, Trial], None, None]:
        """Yield each job's position and trial, as they end."""
        waiting, running, retried = list(enumerate(jobs)), dict[int, Child](), set[int]()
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
                        scratch.remove(child.folder / FILES_FOLDER, child.folder / WORK_FOLDER)
                        if trial.record.ending == "unisolated":
                            self.isolation = "landlock"
                            waiting.insert(0, (index, child.job))
                            continue
                        if child.was_killed and index not in retried:
                            retried.add(index)
                            waiting.append((index, child.job))
                            continue
                        is_late = trial.record.ending == "deadline" and not trial.record.waits_for_compiled_loop
                        if is_late and child.plan.deadline < child.job.seconds:
                            raise BudgetSpent
                        yield index, trial
        finally:
            for child in running.values():
                child.kill()
                child.process.wait()

    def _width(self) -> int:
        if not self.side_by_side:
            return 1
        fitting = available_bytes() // max(1, MEMORY_MARGIN * self.peak_bytes)
        return max(1, min(core_count(), fitting))

    def _start(self, job: Job, sharing: int) -> Child:
        if self.budget.remaining < SHORTEST_TRIAL_SECONDS:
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
        plan = TrialPlan(
            script=script,
            sources={name: str(path) for name, path in sources.items()},
            copies={copy: module for module, copy in job.candidate.copies.items()},
            args=[mirror.argument(word) if mirror else word for word in job.args],
            scratch=str(folder),
            deadline=min(job.seconds, self.budget.remaining),
            isolation=self.isolation,
            as_module=self.as_module,
            as_tests=self.as_tests,
            allow_network=self.allow_network and not self.untrusted,
            mirror=(str(mirror.root), str(mirror.folder), str(mirror.cwd)) if mirror else None,
            longest_path_search=PATH_SEARCH_FRACTION * self.budget.seconds,
            **job.settings,
        )
        variables = trial_variables(folder, self.variables, self.untrusted) | cache_settings(plan.cache)
        if sharing > 1:
            # With more threads than cores, BLAS spends most of its time waiting for them.
            variables.setdefault("OMP_NUM_THREADS", str(core_count() // sharing))
        return Child(job, plan, variables, self.python)
