"""Captures a script's tensor networks without contracting them."""

import dataclasses
import os
import sys
from dataclasses import dataclass

import numpy as np

from ...contraction.network import Network
from ...probes.errors import ScriptError
from ...probes.harness.observers.networks import MOST_NETWORKS
from ...probes.project.candidate import Candidate
from ...probes.running.runner import Runner
from ...probes.running.trial import Job
from ...rewriters.editing.bundle_runtime import PACKAGE, runtime_files

# Long loops are cut after about this long; by then they have shown their networks, or keep changing them.
ALLOWANCE_SECONDS = 8.0
# A step holds its operands, their transposes and its result, while other branches wait.
LARGEST_COPIES = 6
# A gradient keeps what a slice writes, and as much again on its way back.
WRITTEN_COPIES = 3
# Beside the imports, for compiling and for the allocator.
SPARE_BYTES = 100e6
COMPILER_BYTES = 200e6


@dataclass(frozen=True)
class Captured:
    network: Network  # simplified; trees are searched and saved for this one
    raw: Network  # the first that TensorCircuit's contractor was handed, with its CopyNodes as hyperedges
    file: str
    line: int
    dtype: str
    backend: str
    traced: bool  # under jit, grad or vmap; otherwise a saved tree runs on NumPy
    gradient: bool
    calls: int
    copies: int = 1  # held at one time: the batch of a vmap, times the devices that share the host's memory
    process_bytes: int = 0  # that the script takes without contracting
    python: str = sys.executable  # that runs the script, and so times its trees

    def max_elements(self, max_memory: int) -> int:
        """Convert bytes to the limit of `Cost.fits`. However large the imports are, the tensors get a quarter."""
        room = max(max_memory - self.process_bytes - SPARE_BYTES - COMPILER_BYTES * self.traced, max_memory / 4)
        held = self.copies * (WRITTEN_COPIES if self.gradient else LARGEST_COPIES)
        return max(1, int(room / held / np.dtype(self.dtype).itemsize))


@dataclass(frozen=True)
class Capture:
    networks: list[Captured]  # distinct, in the order of their first use
    caveat: str = ""  # why there may be more


def capture(runner: Runner, script: Candidate, seconds: float) -> Capture:
    """Run a script for at most `seconds`, with a made-up result for each contraction, and note its networks."""
    settings = {"observe": True, "lenient": True, "replay_inputs": os.devnull, "time_limit": ALLOWANCE_SECONDS}
    settings["capture"] = f"{PACKAGE}.trees.capture"
    candidate = dataclasses.replace(script, files={**runtime_files(), **script.files})
    (trial,) = runner.run(Job(candidate, min(seconds, runner.budget.remaining - 0.5), settings))
    record = trial.record
    if record.ending in ("input", "refused"):
        raise ScriptError(record.message)
    count, _, kind = record.devices.partition(" x ")
    devices = int(count) if kind == "cpu" else 1
    networks = [
        Captured(
            *(Network(*x.shape), Network(*x.raw), x.site.file, x.site.line, x.dtype, x.backend, x.traced, x.gradient),
            *(max(1, round(x.calls)), x.batch * devices, trial.peak_bytes, runner.executor.python),
        )
        for x in record.networks
    ]
    if len(networks) == MOST_NETWORKS:
        return Capture(networks, f"the capture ends at {MOST_NETWORKS} networks")
    if record.ending == "deadline":
        return Capture(networks, f"the script was stopped after {trial.seconds:.0f} s, {record.message}")
    return Capture(networks, "" if trial.finished else f"the script ended early: {record.message}")
