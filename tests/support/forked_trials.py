"""Child processes that start with JAX and TensorCircuit imported, which would take most of each test's time."""

import atexit
import dataclasses
import json
import multiprocessing
import os
import runpy
import secrets
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from numpy.random import bit_generator

from tc_optimize.probes.harness import supervisor
from tc_optimize.probes.running import child as children
from tc_optimize.probes.running import executor
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job, Trial

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["jax", "optax", "tensorcircuit", "pytest", "unittest.mock", Runner.__module__, supervisor.__name__]
)


def _child(folder, function, *args):
    os.setsid()
    for stream, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream)
    os.environ |= {"MPLBACKEND": "Agg", "MPLCONFIGDIR": str(folder), "TMPDIR": str(folder)}
    tempfile.tempdir = None  # a preloaded module may have looked it up
    # NumPy bound its source of seeds at the preload, before a trial could replace that.
    bit_generator.randbits = lambda count: secrets.randbits(count)
    function(*args)


def _forked(folder, function, *args):
    child = _CONTEXT.Process(target=_child, args=(folder, function, *args))
    child.start()
    child.join()
    return child.exitcode


def _bare(script):
    sys.modules |= {name: None for name in sys.modules if name.startswith("tc_optimize")}
    os.chdir(script.parent)
    sys.path.insert(0, str(script.parent))
    sys.argv[1:] = []
    runpy.run_path(str(script), run_name="__main__")


def run_script(script):
    """Its exit status. It cannot import tc_optimize, and prints to the files stdout and stderr beside it."""
    return _forked(script.parent, _bare, script)


def _trial(plan):
    atexit._clear()  # those of the preloaded modules
    supervisor.main(plan)
    vars(sys.modules["__main__"]).clear()  # closes the script's files, since a fork skips Python's own ending


class _ForkedTrial(children.Child):
    def __init__(self, job, plan, environment, python):
        self.job, self.plan, self.folder, self.stopped = job, plan, Path(plan.scratch), None
        (self.folder / "plan.json").write_text(json.dumps(dataclasses.asdict(plan)))
        self.process = _CONTEXT.Process(target=_child, args=(self.folder, _trial, str(self.folder / "plan.json")))
        self.process.start()
        self.process.wait, self.started = self.process.join, time.perf_counter()

    def poll(self):
        self.process.returncode = self.process.exitcode
        if self.process.returncode is None:
            return None
        return Trial(self.record(), time.perf_counter() - self.started, 1, self.folder)


def forked_trials():
    """Within this context, trials are forks. They measure no memory, and have no import to observe."""
    return mock.patch.object(executor, "Child", _ForkedTrial)


def observe(candidate):
    """The record of a run under the harness, and what it printed."""
    with forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        (trial,) = runner.run(Job(candidate, 1000, {"observe": True}))
        return trial.record, (trial.folder / "stdout").read_text()
