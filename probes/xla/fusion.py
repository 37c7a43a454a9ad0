"""Finds out whether oversized fusions are why a script compiles so long, and which of its lines cause them."""

import os
from dataclasses import dataclass

from ..errors import Skipped
from ..harness.protocol import Fusion, Record
from ..harness.xla import fusions
from ..harness.xla.flags import SCRATCH
from ..project.candidate import Candidate
from ..running.runner import Runner
from ..running.trial import Trial
from .flags import NO_FUSION, compile_seconds, is_supported, seconds_after_imports

# Compiling dwarfs tracing and lowering from this ratio on, and matters from this fraction of a full run on.
DWARFING_RATIO = 3.0
LEAST_FRACTION = 0.25
# Fusion is the cause if compiling with it takes this many times as long: well above the noise of one run.
CONFIRMING_RATIO = 1.3
# XLA dumps a program before it generates the code, which is the slow part. It gets this fraction of the time again.
DUMP_FRACTION = 0.5


@dataclass(frozen=True)
class FusionFinding:
    compile_seconds: float
    tracing_seconds: float  # and lowering
    steady_seconds: float
    fusions: list[Fusion]


@dataclass(frozen=True)
class Unfused:
    """The same run without fusion."""

    compile_seconds: float
    steady_seconds: float | None  # None unless both runs finished
    confirms: bool


def _is_compiling(record: Record) -> bool:
    return record.ending == "deadline" and record.message.startswith("in compile")


def _dumped(runner: Runner, candidate: Candidate, trial: Trial) -> list[Fusion]:
    """Read the fusions from XLA's dump, since a program that never finished compiling is in no record."""
    flags = [f"--xla_dump_to='{SCRATCH}/hlo'", "--xla_dump_hlo_as_text"]
    seconds = trial.record.seconds - (1 - DUMP_FRACTION) * trial.record.phases["compile"]
    dumps = (runner.observe_again(candidate, trial, seconds, xla_flags=flags).folder / "hlo").glob("*.txt")
    programs = (path.read_text(errors="replace") for path in dumps if path.stem.endswith("after_optimizations"))
    files = {os.path.normpath(candidate.script.parent / name): name for name in trial.record.modules}
    return fusions.largest(programs, files)


def find(runner: Runner, candidate: Candidate, trial: Trial) -> FusionFinding:
    """Find the oversized fusions. That costs no run if the observed `trial` has finished."""
    record, phases = trial.record, trial.record.phases
    tracing = phases.get("trace", 0.0) + phases.get("lower", 0.0)
    matters = compile_seconds(record) > LEAST_FRACTION * seconds_after_imports(record)
    if not matters or phases["compile"] < DWARFING_RATIO * tracing:
        raise Skipped("compiling is not unusually slow")
    found = _dumped(runner, candidate, trial) if _is_compiling(record) else record.fusions
    if not found:
        raise Skipped(f"compiling is slow, but no fusion with {fusions.OVERSIZED_OPERATIONS} operations was seen")
    return FusionFinding(phases["compile"], tracing, phases["steady execution"], found)


def without_fusion(runner: Runner, candidate: Candidate, trial: Trial) -> Unfused:
    if not is_supported(NO_FUSION.text, trial.record):
        raise Skipped(f"this XLA does not know {NO_FUSION.text}")
    unfused = runner.observe_again(candidate, trial, xla_flags=[NO_FUSION.text])
    record = unfused.record
    if record.ending not in ("finished", "deadline") or not record.phases:
        raise Skipped(f"it did not finish: {record.message}")
    if _is_compiling(record) and not trial.finished:
        raise Skipped("it was still compiling when it was stopped, like the original")
    # A run that was stopped may have had more to compile, which is no matter only if the other was stopped too.
    is_comparable = unfused.finished or not trial.finished
    is_faster = trial.record.phases["compile"] > CONFIRMING_RATIO * record.phases["compile"]
    steady = record.phases["steady execution"] if unfused.finished and trial.finished else None
    return Unfused(record.phases["compile"], steady, is_comparable and is_faster)
