"""Checks the iterations that caps leave out: the candidate runs on, and the original follows its tape."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..harness.protocol import TAPE_FILE, Record
from ..project.candidate import Candidate
from ..running.trial import Job, Trial
from .compare_outputs import DOUBLE, Agreement, Results, Sides, compare_items
from .references import Outputs, References, changed
from .verdict import Refusal

MOST_CHECKS = 24
# The first call that follows a skipped one. It is among the calls that are verified already, so a difference there
# shows that the function has a state of its own and cannot be skipped.
CONTROL_CALL = 3
# A function is worth taping if it takes this fraction of the time of the slowest one.
LEAST_TIME_FRACTION = 0.5


@dataclass(frozen=True)
class SpotChecks:
    agreement: Agreement
    function: str
    calls: list[int]
    to_the_end: bool
    further_iterations: int
    outputs: Outputs | None  # if both scripts got to their end, and agree there


def _hot_function(ours: Record, theirs: Record) -> tuple[str, float, bool] | None:
    """Choose the innermost slow function that both scripts call alike. Return its name, pace, and if it is jitted."""
    calls, seconds = (Counter[str](), Counter[str]()), dict[str, float]()
    for counter, record in zip(calls, (ours, theirs), strict=True):
        for call in record.calls:
            counter[call.label] += call.direct_calls
    for call in (call for call in ours.calls if call.direct_calls and call.numeric_result):
        seconds[call.label] = seconds.get(call.label, 0.0) + call.seconds - call.staging_seconds
    slowest = max(seconds.values(), default=0.0)
    alike = [label for label in seconds if calls[0][label] == calls[1][label] >= CONTROL_CALL]
    hot = [label for label in alike if seconds[label] >= LEAST_TIME_FRACTION * slowest]
    if not hot:
        return None
    label = min(hot, key=lambda label: (-calls[0][label], seconds[label]))
    return label, seconds[label] / calls[0][label], all(x.jitted for x in ours.calls if x.label == label)


def _further_iterations(capped: Record, longer: Record) -> int:
    """If one capped loop can end early, count how far beyond its cap it went in a longer run, on average."""
    caps = [loop.cap for loop in capped.loops if loop.cap and loop.cap.total is None]
    loops = [loop for loop in longer.loops if [loop.site] == [cap.site for cap in caps]]
    return max(0, loops[0].iterations // loops[0].entries - caps[0].iterations) if loops else 0


def _compare_calls(name: str, exact: Trial, noisy: Trial | None, count: int | None = None) -> Agreement:
    checks, others = (trial.record.tape.spot_checks[:count] for trial in (exact, noisy or exact))
    results = Results(exact)
    sides = Sides(results, Results(noisy) if noisy else None, results, DOUBLE)
    computed, moved = ([check.computed for check in side] for side in (checks[: len(others)], others[: len(checks)]))
    return compare_items(name, sides, computed, moved, [check.taped for check in checks[: len(others)]])


def check_late_calls(references: References, candidate: Candidate, own: Trial, seconds: float) -> SpotChecks | None:
    """Give each script about `seconds` after its first call. Return None if the original cannot follow."""
    if references.runner.cluster or not (hot := _hot_function(references.first.record, own.record)):
        return None
    label, pace, is_jitted = hot

    def uncapped(script: Candidate, **settings: object) -> Job:
        job = references.double(script, caps=[], replays=[], taped=label, tape_seconds=seconds, **settings)
        return dataclasses.replace(job, seconds=job.seconds + seconds)

    (ahead,) = references.runner.run(uncapped(candidate))
    if (length := ahead.record.tape.calls) <= CONTROL_CALL:
        return None
    # Half of the time goes to the checks, and double precision can take twice as long as the profile did.
    count = int(np.clip(seconds / 4 / max(pace, 1e-9), 1, MOST_CHECKS - 2))
    checks = sorted({1, CONTROL_CALL, *np.linspace(length, CONTROL_CALL, count, endpoint=False).astype(int).tolist()})
    job = uncapped(references.original, tape=str(ahead.folder / TAPE_FILE), spot_checks=checks)
    (exact,) = references.runner.run(job)
    if not exact.finished or len(exact.record.tape.spot_checks) < 2:
        return None
    name, noisy = f"{label}() in a long run", None
    if _compare_calls(name, exact, None).fault:
        (noisy,) = references.run([changed(job, noise=DOUBLE.noise)])
        if not noisy.finished or _compare_calls(name, exact, noisy, 2).fault:
            return None
    calls = [check.call for check in exact.record.tape.spot_checks]
    for at, call in enumerate(calls if noisy else [], 1):
        if fault := _compare_calls(name, exact, noisy, at).fault:
            raise Refusal("different", f"at call {call:,} of {fault}")
    followed = exact.record.tape.calls == length and not ahead.record.tape.stopped
    if followed and ahead.record.ending == "failed":
        raise Refusal("different", f"after {length:,} calls of {label}(), the candidate fails: {ahead.record.message}")
    if followed and ahead.finished and exact.record.tape.stopped:
        raise Refusal("different", f"the candidate ends after {length:,} calls of {label}(), and the original goes on")
    outputs = None
    if to_the_end := followed and ahead.finished:
        outputs = references.compare(job, exact, ahead, noisy=noisy)
        # A function that is not jitted may print or append something, which the original has then skipped.
        if is_jitted:
            outputs.require_agreement("at the end of a full run, ")
    further = _further_iterations(references.first.record, exact.record)
    agreed = outputs if outputs and not outputs.differ else None
    return SpotChecks(_compare_calls(name, exact, noisy), label, calls, to_the_end, further, agreed)
