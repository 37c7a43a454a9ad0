"""Captures a script's tensor networks without contracting them."""

import dataclasses
import os
from dataclasses import dataclass

import numpy as np

from ..contraction.network import Network
from ..probes.candidate import Candidate
from ..probes.errors import ScriptError
from ..probes.harness.networks import MOST_NETWORKS
from ..probes.trials import Job, Runner
from .cargo import files_for, folder_for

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

    def max_elements(self, max_memory: int) -> int:
        """For `Cost.fits`. Where the imports alone nearly fill the limit, the tensors still get a quarter of it."""
        room = max(max_memory - self.process_bytes - SPARE_BYTES - COMPILER_BYTES * self.traced, max_memory / 4)
        held = self.copies * (WRITTEN_COPIES if self.gradient else LARGEST_COPIES)
        return max(1, int(room / held / np.dtype(self.dtype).itemsize))


@dataclass(frozen=True)
class Capture:
    networks: list[Captured]  # distinct, in the order of their first use
    caveat: str = ""  # why there may be more


def capture(runner: Runner, script: Candidate, seconds: float) -> Capture:
    """One run of at most `seconds`, in which each contraction gives a made-up result."""
    package = folder_for(script.script)
    files = {f"{package}/{name}": content for name, content in files_for("tree_capture").items()}
    settings = {"observe": True, "lenient": True, "probe_inputs": os.devnull, "allowance": ALLOWANCE_SECONDS}
    settings["capture"] = f"{package}.tree_capture"
    candidate = dataclasses.replace(script, files=script.files | files)
    (trial,) = runner.run(Job(candidate, min(seconds, runner.remaining - 0.5), settings))
    record = trial.record
    if record.ending in ("input", "refused"):
        raise ScriptError(record.message)
    count, _, kind = record.devices.partition(" x ")
    devices = int(count) if kind == "cpu" else 1
    networks = [
        Captured(
            *(Network(*x.shape), Network(*x.raw), x.site.file, x.site.line, x.dtype, x.backend, x.traced, x.gradient),
            *(max(1, round(x.calls)), x.batch * devices, trial.peak_bytes),
        )
        for x in record.networks
    ]
    if len(networks) == MOST_NETWORKS:
        return Capture(networks, f"the capture ends at {MOST_NETWORKS} networks")
    if record.ending == "deadline":
        return Capture(networks, f"the script was stopped after {trial.seconds:.0f} s, {record.message}")
    return Capture(networks, "" if trial.finished else f"the script ended early: {record.message}")
