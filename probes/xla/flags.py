"""The XLA flags that are worth a trial, what to expect of each, and whether this XLA knows it."""

import dataclasses
import functools
import os
import subprocess
import sys
from dataclasses import dataclass

from ..harness.protocol import STAGING_PHASES, Record
from ..project.candidate import Candidate
from ..running.interpreter import command_for
from ..running.machine import core_count

# Below this fraction of the time after imports, a gain could not be told from noise.
LEAST_GAIN = 0.1
# XLA already compiles a CPU program in up to this many parts at once.
DEFAULT_CPU_PARTS = 32
# Loading the library takes a second, and longer only on a stalled machine.
SUPPORT_SECONDS = 30
# Up to so many qubits, dispatching takes most of the execution, and slower kernels add only this part as much.
SMALL_QUBITS = 8
SMALL_SLOWDOWN = 0.25
# With so many times as much compiling as executing, level 0 pays even for kernels that it slows threefold.
MOSTLY_COMPILING = 6


@dataclass(frozen=True)
class Flag:
    label: str
    text: str
    effect: str
    saving: float  # the fraction of the compile time
    slowdown: float  # the fraction that it adds to the execution

    @property
    def name(self) -> str:
        return self.text.lstrip("-").partition("=")[0]


# The first two save what docs/xla.md has measured, and slow by more, to be safe. The others are guesses.
NO_FUSION = Flag("no fusion", "--xla_disable_hlo_passes=fusion", "compile without fusing operations", 0.5, 1.5)
LEVEL_ZERO = Flag("level 0", "--xla_backend_optimization_level=0", "compile without LLVM's optimizations", 0.3, 1.0)
NO_AUTOTUNING = Flag("no autotuning", "--xla_gpu_autotune_level=0", "compile without trying out GPU kernels", 0.4, 0.3)


def on_gpu(record: Record) -> bool:
    return bool(record.devices) and not record.devices.endswith("cpu") and "TPU" not in record.devices


def files_naming(word: str, candidate: Candidate, record: Record) -> list[str]:
    """Return the script and those of its loaded modules in which a word occurs, in either case."""
    files = filter(candidate.has, dict.fromkeys([*record.modules, candidate.script.name]))
    return [file for file in files if word.lower().encode() in candidate.content_of(file).lower()]


def _parallel(label: str, text: str) -> Flag:
    return Flag(label, text, "run LLVM on all cores", 0.25, 0.0)


def _applicable(record: Record) -> list[Flag]:
    cores = core_count()
    flags = [NO_FUSION, LEVEL_ZERO] if record.fusions else [LEVEL_ZERO]
    if record.circuits.qubits in range(1, SMALL_QUBITS + 1):
        flags = [dataclasses.replace(flag, slowdown=SMALL_SLOWDOWN * flag.slowdown) for flag in flags]
    if on_gpu(record):
        modules = _parallel("parallel modules", "--xla_gpu_enable_llvm_module_compilation_parallelism=true")
        threads = _parallel("parallel LLVM", f"--xla_gpu_force_compilation_parallelism={cores}")
        return [*flags, NO_AUTOTUNING, modules, threads] if cores > 1 else [*flags, NO_AUTOTUNING]
    parts = _parallel("parallel LLVM", f"--xla_cpu_parallel_codegen_split_count={cores}")
    return [*flags, parts] if cores > DEFAULT_CPU_PARTS else flags


def compile_seconds(record: Record) -> float:
    """Project the time that a full run takes after its imports."""
    staging = sum(record.phases.get(phase, 0.0) for phase in STAGING_PHASES)
    return record.phases["compile"] * (1 + record.skipped_staging / staging) if staging else 0.0


def seconds_after_imports(record: Record) -> float:
    """Project the time that a full run takes after its imports."""
    return record.seconds + record.skipped_seconds - record.phases.get("import", 0.0)


def _observed_execution(record: Record) -> float:
    return sum(record.phases.get(phase, 0.0) for phase in ("first execution", "steady execution"))


def for_untimed_runs(record: Record) -> list[str]:
    """Return flags that shorten a run of which only the results matter."""
    executing = _observed_execution(record) + record.phases.get("set-up", 0.0)
    compiles_mostly = record.phases.get("compile", 0.0) > MOSTLY_COMPILING * executing
    return [LEVEL_ZERO.text] if compiles_mostly and not on_gpu(record) else []


def promising(record: Record) -> list[Flag]:
    """Return the flags that should save more in compiling than they cost in running."""
    executing = _observed_execution(record) + record.skipped_seconds - record.skipped_staging
    compiling, least = compile_seconds(record), LEAST_GAIN * seconds_after_imports(record)
    return [flag for flag in _applicable(record) if flag.saving * compiling - flag.slowdown * executing > least]


def is_supported(flag: str, record: Record) -> bool:
    """Tell whether the XLA of a run knows a flag. A cluster's nodes have the versions of this Python."""
    return _is_known(flag, record.python if os.path.exists(record.python) else sys.executable)


@functools.cache
def _is_known(flag: str, python: str) -> bool:
    """Try a flag in a process of its own, since XLA ends the one in which it meets an unknown flag."""
    command = command_for(python, "from jaxlib import xla_client; xla_client.CompileOptions()")
    try:
        ended = subprocess.run(
            command, env=os.environ | {"XLA_FLAGS": flag}, capture_output=True, timeout=SUPPORT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return False
    return ended.returncode == 0
