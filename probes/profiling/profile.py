"""Observes a script once, and says where its time and memory go."""

import dataclasses
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import BudgetSpent, ScriptError
from ..harness.host_memory import total_bytes
from ..harness.protocol import STAGING_PHASES, CallFacts, LoopFacts, ProgramSize, Record
from ..project.candidate import Candidate
from ..running.blame import check_harness
from ..running.runner import Runner
from ..running.trial import Job, Trial
from .loop_lengths import with_lowered_lengths

# The first run aims to end within the first of these fractions of the budget, and is stopped at the second.
TIME_LIMIT_FRACTION = 1 / 12
DEADLINE_FRACTION = 0.4
# For a run that leaves out the compiling or the path search in which the first got stuck.
SHORTCUT_FRACTION = 0.15
# Memory is the bottleneck above this fraction of the machine's, or above --max-memory.
MEMORY_FRACTION = 0.5
SHOWN = 6

Bottleneck = Literal["staging", "execution", "memory"]


@dataclass(frozen=True)
class HotLine:
    file: str
    line: int
    function: str
    seconds: float
    phases: dict[str, float]


@dataclass(frozen=True)
class HotFunction:
    """A call in the user's code. Its times include what it calls."""

    name: str
    file: str
    line: int
    calls: int
    seconds: float
    staging_seconds: float
    first_seconds: float
    steady_seconds_per_call: float | None
    recompilations: int
    causes: list[str]


@dataclass(frozen=True)
class CappedLoop:
    file: str
    line: int
    trips: int  # the iterations that ran; the name is part of the JSON
    total: int | None


@dataclass(frozen=True)
class Profile:
    bottleneck: Bottleneck
    finished: bool
    seconds: float
    projected_seconds: float | None
    peak_bytes: int
    phases: dict[str, float]
    lines: list[HotLine]
    functions: list[HotFunction]
    capped: list[CappedLoop]
    hot_calls: int
    qubits: int
    depth: int
    batch: int
    backend: str
    dtype: str
    devices: str
    size: ProgramSize | None
    # Of the jitted function that ran longest: the fractions of its time for the circuit, the observable and the rest.
    time_by_part: dict[str, float] = field(default_factory=dict)
    memory_of: Literal["host", "device"] = "host"  # whose `peak_bytes` is
    engines: list[str] = field(default_factory=list)  # of the runtime, that ran a circuit


def run_capped(runner: Runner, job: Job) -> Trial:
    """Run a job that chooses its own caps. Compiled loops are watched only if need be, since that slows them."""
    (trial,) = runner.run(job)
    if trial.record.waits_for_compiled_loop:
        job = dataclasses.replace(job, settings=job.settings | {"caps_compiled_loops": True})
        (trial,) = runner.run(job)
    # A script may fail after a cut, as when it copies its history into an array of the full length.
    while trial.record.ending == "failed" and trial.record.whole_seconds > job.seconds:
        caps = with_lowered_lengths(job.candidate, trial.record, runner.args)
        if len(caps) <= len(job.settings.get("caps", [])):
            break
        job = dataclasses.replace(job, settings=job.settings | {"caps": caps})
        (trial,) = runner.run(job)
    return trial


def observe_by_shortcut(runner: Runner, original: Candidate, stuck: Trial) -> Trial | None:
    """Run a script without the compiling or the path search that it got stuck in. Return None if that is no help."""
    phases = stuck.record.phases
    slowest = max(phases, key=phases.__getitem__, default="")
    shortcut = {"compile": "without jit", "lower": "without jit", "path search": "with greedy paths"}.get(slowest)
    if stuck.record.ending != "deadline" or shortcut is None:
        return None
    seconds = runner.budget.seconds * SHORTCUT_FRACTION
    settings: dict[str, Any] = {"observe": True, "time_limit": seconds / 8, "shortcut": shortcut, "lenient": True}
    try:
        trial = run_capped(runner, Job(original, seconds, settings))
    except BudgetSpent:
        return None
    return trial if trial.finished else None


def observe(runner: Runner, original: Candidate, deadline_share: float | None = None) -> Trial:
    """Run a script for the first time. The trial is unfinished only if time or memory ran out during circuit work."""
    settings = {"observe": True, "time_limit": runner.budget.seconds * TIME_LIMIT_FRACTION}
    seconds = min(
        max(runner.budget.seconds * (deadline_share or DEADLINE_FRACTION), 15.0), runner.budget.remaining - 0.5
    )
    try:
        trial = run_capped(runner, Job(original, seconds, settings))
        seconds = min(seconds, runner.budget.remaining - 0.5)
        # Only a full run tells the script's own fault from one that the cut caused.
        if trial.record.ending == "failed" and trial.record.cut and trial.record.whole_seconds < seconds:
            (trial,) = runner.run(Job(original, seconds, {"observe": True}))
    except BudgetSpent:
        raise ScriptError("The script could not be started within the budget. Raise --budget.") from None
    check_harness(runner, original, trial)
    record = trial.record
    worked = record.circuits.gates or record.circuits.library_calls
    # A trial that had to be killed has left no record, which says nothing about its work.
    if record.ending == "deadline" and record.phases and not worked:
        raise ScriptError(
            f"The script did no circuit work in {trial.seconds:.0f} s; it was {record.message}. "
            "If it needs longer to start, raise --budget."
        )
    if record.ending in ("input", "refused"):
        raise ScriptError(record.message)
    if record.ending == "failed" and not record.cut:
        raise ScriptError(f"The script fails: {record.message}\nMake it run with this Python first.")
    if trial.finished and not worked:
        raise ScriptError(
            "The script ran to its end without using TensorCircuit, so there is nothing to optimize. "
            "If it needs arguments, pass them after --."
        )
    return trial


def why_unfinished(trial: Trial) -> str:
    record = trial.record
    if record.ending == "failed":
        return (
            f"With its long loops cut short, the script fails: {record.message}. "
            "Raise --budget, or lower its number of steps."
        )
    if record.ending == "memory":
        return (
            f"The script ran out of memory, so no change can be verified: {record.message.rstrip('.')}. "
            "Run it at a smaller size."
        )
    cause = f"it was still {record.message}" if record.ending == "deadline" else record.message
    return (
        f"The script did not finish in {trial.seconds:.0f} s, so no change can be verified: {cause}. "
        "Raise --budget, or run it at a smaller size."
    )


def hot_calls(record: Record) -> int:
    """Count the iterations of the loop that takes the script's time. --calls and break-even refer to these."""
    loops = [facts for facts in record.loops if not facts.traced and facts.seconds > 0]
    longest = max((facts.seconds for facts in loops), default=0.0)
    # Of nested loops that take about the same time, the innermost makes the most iterations.
    hot = [x for x in loops if x.seconds > longest / 2 and not _is_within_one_circuit(x, record)]
    return max([1, *(round(_whole_iterations(x, loops)) for x in hot)])


def _is_within_one_circuit(loop: LoopFacts, record: Record) -> bool:
    """Tell an inner loop over gates or terms from one that runs a whole circuit in each iteration."""
    runs = (x.direct_calls for x in record.calls if x.jitted or x.gates > x.calls)
    return bool(loop.inside) and not loop.cap and max(runs, default=0) < loop.iterations


def _whole_iterations(loop: LoopFacts, loops: list[LoopFacts]) -> float:
    """Count a loop's iterations in a full run, also those that the caps on the loops around it left out."""
    own = loop.entries * loop.cap.total if loop.cap and loop.cap.total else loop.iterations
    outer = [x for x in loops if x.site in loop.inside and x.cap and x.cap.total]
    return own * math.prod(x.entries * ((x.cap and x.cap.total) or 0) / max(1, x.iterations) for x in outer)


def _hot_lines(record: Record) -> list[HotLine]:
    phases: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    functions: dict[tuple[str, int], str] = {}  # a line with a lambda belongs to two
    for time in sorted(record.lines, key=lambda time: -time.seconds):
        if time.phase != "import" and time.site.file:
            place = time.site.file, time.site.line
            phases[place][time.phase] = phases[place].get(time.phase, 0.0) + time.seconds
            functions.setdefault(place, time.function)
    lines = [HotLine(*place, functions[place], sum(spent.values()), spent) for place, spent in phases.items()]
    return sorted(lines, key=lambda line: -line.seconds)[:SHOWN]


def _hot_function(call: CallFacts) -> HotFunction:
    executing = call.seconds - call.staging_seconds
    later = max(0.0, min(executing, call.seconds - call.first_seconds))
    return HotFunction(
        call.label,
        call.site.file,
        call.site.line,
        call.calls,
        call.seconds,
        call.staging_seconds,
        max(0.0, executing - later),
        later / (call.calls - 1) if call.calls > 1 else None,
        max(0, call.stagings - 1),
        call.causes,
    )


def diagnose(trial: Trial, max_memory: int | None = None) -> Profile:
    record, circuits = trial.record, trial.record.circuits
    staging = sum(record.phases.get(phase, 0.0) for phase in STAGING_PHASES) + record.skipped_staging
    executing = record.whole_seconds - staging - record.phases.get("import", 0.0)
    too_large = trial.peak_bytes > (max_memory or MEMORY_FRACTION * (record.device_limit_bytes or total_bytes()))
    bottleneck: Bottleneck = "staging" if staging > executing else "execution"
    calls = sorted((call for call in record.calls if call.direct_calls), key=lambda call: -call.seconds)
    return Profile(
        bottleneck="memory" if too_large or record.ending == "memory" else bottleneck,
        finished=trial.finished,
        seconds=record.seconds or trial.seconds,
        projected_seconds=record.whole_seconds if record.skipped_seconds and not record.open_ended else None,
        peak_bytes=trial.peak_bytes,
        phases=record.phases,
        lines=_hot_lines(record),
        functions=[_hot_function(call) for call in calls[:SHOWN]],
        capped=[CappedLoop(x.site.file, x.site.line, x.cap.iterations, x.cap.total) for x in record.loops if x.cap],
        hot_calls=hot_calls(record),
        qubits=circuits.qubits,
        depth=circuits.depth,
        batch=circuits.batch,
        backend=circuits.backend,
        dtype=circuits.dtype,
        devices=record.devices,
        size=record.size,
        time_by_part=record.time_by_part,
        memory_of="device" if record.device_peak_bytes else "host",
        engines=circuits.engines,
    )
