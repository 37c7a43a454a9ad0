"""Spreads trials and searches over a running Ray cluster. See docs/cluster.md."""

import contextlib
import dataclasses
import itertools
import logging
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.exceptions import OutOfMemoryError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...errors import BudgetSpent, UsageError
from ...harness.protocol import Record
from ..budget import GRACE_SECONDS, SHORTEST_TRIAL_SECONDS, Budget
from ..child_environment import portable
from ..executor import Executor
from ..trial import Job, Trial
from . import node, upload

T = TypeVar("T")
R = TypeVar("R")

# Ray itself would go on trying an address for many minutes.
CONNECT_SECONDS = 15
# For the first node to answer. On a shared file system, a worker's imports alone can take a minute.
FIRST_ANSWER_SECONDS = 120
# The others get as long again as the first took, and at least this. Then they are left to their other work.
LATER_ANSWER_SECONDS = 10
# For a worker to start, and for files to get there and back.
TRANSFER_SECONDS = 10
# A dying node can cost two: the one that it ran, and one sent before Ray has noticed.
MOST_ATTEMPTS = 4

# The empty line tells that the imports are done, which do not count as the cluster's silence.
_RAY_COMMAND = "from ray.scripts.scripts import main; print(flush=True); main()"


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    gpus: float
    cores: float
    is_head: bool
    hardware: str = ""

    @property
    def name(self) -> str:
        return f"{self.address} ({self.id[:8]})"

    def call(self, function: Callable[..., Any], *args: Any, reserve: bool = True) -> Any:
        """Call a function on this node. With `reserve`, no other task gets one of its cores meanwhile."""
        return ray.remote(
            num_cpus=self.cores if reserve else 0,
            num_gpus=self.gpus if reserve else 0,
            max_retries=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(self.id, soft=False),
        )(function).remote(*args)


def _alive() -> list[Node]:
    found = [(x["NodeID"], x["NodeManagerAddress"], x["Resources"]) for x in ray.nodes() if x["Alive"]]
    return [
        Node(id_, address, has.get("GPU", 0), has["CPU"], "node:__internal_head__" in has)
        for id_, address, has in found
        if has.get("CPU")
    ]


@contextlib.contextmanager
def _pending(calls: dict[Any, T], force: bool = False) -> Iterator[dict[Any, T]]:
    """On leaving the block, cancel the calls that are still in the dictionary."""
    try:
        yield calls
    finally:
        for call in calls:
            ray.cancel(call, force=force)


def _check_health(address: str) -> None:
    command = [sys.executable, "-P", "-c", _RAY_COMMAND, "health-check", f"--address={address}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as check:
        try:
            assert check.stdout
            said = "".join(itertools.takewhile(str.strip, check.stdout))
            said += check.communicate(timeout=CONNECT_SECONDS)[0]
        finally:
            check.kill()
    if check.returncode:
        raise ConnectionError(said)


def _connect(address: str) -> None:
    advice = "Start a cluster with `ray start --head`, and run this command on one of its nodes."
    if not re.fullmatch(r"auto|[^\s/]+:\d+", address):
        raise UsageError(f"--ray takes the head node's HOST:PORT, or auto, and not {address!r}. {advice}")
    handler = signal.getsignal(signal.SIGTERM)
    try:
        _check_health(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except subprocess.TimeoutExpired:
        raise UsageError(f"No Ray cluster answered at {address} within {CONNECT_SECONDS} s. {advice}") from None
    except (ConnectionError, RuntimeError) as error:
        cause = _last_line(error)
        raise UsageError(f"The Ray cluster at {address} cannot be used: {cause} {advice}") from None
    finally:
        if signal.getsignal(signal.SIGTERM) is not handler:  # Ray's own would end the command without its result
            signal.signal(signal.SIGTERM, handler)


def _last_line(error: object) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".") + "."


class Cluster:
    def __init__(self, executor: Executor) -> None:
        self.executor, self.budget = executor, executor.budget
        self.nodes: list[Node] = []  # the first takes every job that is given alone, and so every timed one
        self.used: dict[Node, None] = {}
        self.timers: dict[Node, None] = {}  # those that have been first
        self.losses = 0
        self.archives: dict[Path, Any] = {}

    @classmethod
    @contextlib.contextmanager
    def open(cls, address: str, executor: Executor) -> Iterator["Cluster"]:
        # Ray prints each lost worker on stdout, where it would spoil the command's JSON.
        with contextlib.redirect_stdout(sys.stderr):
            _connect(address)
            cluster = cls(executor)
            try:
                if not cluster._find_free_nodes():
                    raise UsageError(
                        f"No node of the Ray cluster at {address} had all of its cores free within "
                        f"{executor.budget.elapsed:.0f} s, and timing needs that. "
                        "Wait for its other work, or add a node."
                    )
                yield cluster
            finally:
                cluster._leave()

    def _leave(self) -> None:
        alive = {x.id for x in _alive()}
        calls = [x.call(node.sweep, self._scratch_on(x), reserve=False) for x in self.used if x.id in alive]
        ray.wait(calls, num_returns=len(calls) or 1, timeout=TRANSFER_SECONDS)
        ray.shutdown()

    def describe(self) -> dict[str, str]:
        return {
            "machine": "; then ".join(f"{x.hardware} (Ray node {x.name})" for x in self.timers),
            "cluster": f"nodes used: {len(self.used)}; trials lost: {self.losses}",
        }

    def _scratch_on(self, place: Node) -> str:
        return f"{self.executor.scratch.name}-{place.id[:8]}"

    def _find_free_nodes(self) -> bool:
        """Find the nodes that are free and have the user's versions. False if there is none."""
        ours, free = node.introduce()[0], []
        started, timeout = time.monotonic(), min(FIRST_ANSWER_SECONDS, max(LATER_ANSWER_SECONDS, self.budget.remaining))
        with _pending({x.call(node.introduce): x for x in _alive()}) as calls:
            if ray.wait(list(calls), timeout=timeout)[0]:
                timeout = max(LATER_ANSWER_SECONDS, time.monotonic() - started)
                for call in ray.wait(list(calls), num_returns=len(calls), timeout=timeout)[0]:
                    place = calls.pop(call)
                    remedy = "Start Ray on every node from the environment that runs this command."
                    try:
                        theirs, hardware = ray.get(call)
                    except ray.exceptions.RayTaskError as error:
                        cause = _last_line(error.cause)
                        raise UsageError(f"Node {place.name} cannot run trials: {cause} {remedy}") from None
                    except RayError:  # it was lost just now
                        continue
                    for name in (name for name in ours if theirs[name] != ours[name]):
                        raise UsageError(f"Node {place.name} has {name} {theirs[name]}, not {ours[name]}. {remedy}")
                    free.append(dataclasses.replace(place, hardware=hardware))
        free.sort(key=lambda x: (-x.gpus, -x.cores, x.is_head))
        # Results are compared closely, and so must come from one kind of device.
        self.nodes = [x for x in free if x.gpus == free[0].gpus]
        return bool(self.nodes)

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[int, Trial], None, None]:
        """Yield each job's position and trial, as they end."""
        # A lenient run gives only numbers. The others' times are used too, so one of them comes first.
        waiting = sorted(range(len(jobs)), key=lambda index: "lenient" in jobs[index].settings)
        for attempt in range(1, MOST_ATTEMPTS + 1):
            if not waiting:
                return
            nodes = self._usable()[: len(waiting)]
            batches = {place: waiting[at :: len(nodes)] for at, place in enumerate(nodes)}
            waiting, self.timers[nodes[0]] = [], None
            with _pending({self._send(x, [jobs[index] for index in batches[x]]): x for x in nodes}) as calls:
                while calls:
                    timeout = max(0.0, self.budget.remaining + 2 * GRACE_SECONDS + TRANSFER_SECONDS)
                    if not (ready := ray.wait(list(calls), timeout=timeout)[0]):
                        raise BudgetSpent
                    place = calls.pop(ready[0])
                    try:
                        trials, files = ray.get(ready[0])
                    except BudgetSpent:
                        raise BudgetSpent from None
                    except RayError as error:
                        waiting += batches[place]
                        self.losses += len(batches[place])
                        if attempt > 1:  # it may be alive and still of no use, as with a full disk
                            self.nodes.sort(key=place.__eq__)
                        if attempt == MOST_ATTEMPTS:
                            yield from ((index, self._lost(error)) for index in batches[place])
                    else:
                        node.write_files(self.executor.scratch, files)
                        stamped = (dataclasses.replace(trial, node=place.name) for trial in trials)
                        yield from zip(batches[place], stamped, strict=True)

    def _usable(self) -> list[Node]:
        alive = {x.id for x in _alive()}
        nodes = [x for x in self.nodes if x.id in alive]
        while self.budget.remaining >= SHORTEST_TRIAL_SECONDS:
            if nodes or self._find_free_nodes():
                self.nodes = nodes or self.nodes
                return self.nodes
            time.sleep(1)
        raise BudgetSpent

    def _send(self, place: Node, jobs: list[Job]) -> Any:
        folders = list({job.candidate.script.parent for job in jobs})
        for folder in set(folders) - set(self.archives):
            self.archives[folder] = ray.put(upload.pack(folder))
        scratch, variables = self.executor.scratch, portable(os.environ) | self.executor.variables
        budget = Budget(self.budget.remaining + GRACE_SECONDS)
        executor = dataclasses.replace(self.executor, budget=budget, variables=variables)
        self.executor.count += len(jobs)
        self.used[place] = None
        needed = [scratch / "matplotlib", *(x for job in jobs for x in node.scratch_places(job, scratch).values())]
        files = node.read_files(scratch, needed)
        batch = node.Batch(self._scratch_on(place), executor, jobs, Path.cwd(), folders, files)
        return place.call(node.run_batch, batch, *(self.archives[folder] for folder in folders))

    def _lost(self, error: RayError) -> Trial:
        ending = "memory" if isinstance(error, OutOfMemoryError) else "lost"
        message = f"the cluster lost it {MOST_ATTEMPTS} times ({type(error).__name__}: {_last_line(error)})"
        return Trial(Record(ending=ending, message=message), 0.0, 0, self.executor.scratch)

    def spread(self, function: Callable[[T], R], tasks: Iterator[T], seconds: float) -> Generator[R, None, None]:
        """Yield results as they come; a task has one core. The rest is ended after `seconds`, or on `close`."""
        deadline, width = time.monotonic() + seconds, sum(x.cores for x in _alive())
        remote = ray.remote(num_cpus=1, max_retries=MOST_ATTEMPTS - 1, scheduling_strategy="SPREAD")(function)
        # By force, since a search does not return from its library's call.
        with _pending(dict[Any, T](), force=True) as calls:
            while (left := deadline - time.monotonic()) > 0:
                while len(calls) < width and (task := next(tasks, None)) is not None:
                    calls[remote.remote(task)] = task
                if not calls:
                    return
                for call in ray.wait(list(calls), timeout=left)[0]:
                    del calls[call]
                    with contextlib.suppress(RayError):
                        yield ray.get(call)
