"""`compare --base`: the working tree against a commit. See docs/pull-requests.md."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...probes.errors import BudgetSpent, ScriptError, UsageError
from ...probes.profiling.profile import hot_calls, observe, why_unfinished
from ...probes.project.candidate import Candidate
from ...probes.project.git_checkout import Commit
from ...probes.running.runner import Runner
from ...probes.timing.ab_test import HOPELESS, MOST_PAIRS, Goal, Measurement, Stopwatch, Unfinished, alternate
from ...probes.timing.statistics import FLOOR
from ...probes.verification.verdict import Verification
from ...probes.verification.verifier import Verifier
from ..options import Options
from ..output import formatting
from ..output.markdown import as_text
from ..results import Comparison
from . import console
from .json_output import print_json

GATES = ("change", "slowdown", "nothing")
DEFAULT_TOLERANCE = round(100 * (FLOOR - 1))
# By chance, one or two pairs can hide a slowdown that more would prove.
FEWEST_PAIRS = 3
FAILED, UNCHECKED = 1, 4


@dataclass(frozen=True)
class BaseComparison(Comparison):
    script: str
    base: str
    commit: str
    slower: bool  # the whole interval lies beyond the tolerance


def is_slower(measured: Measurement, tolerance: float) -> bool:
    return measured.gain.high < 1 / (1 + tolerance / 100)


def is_clear(measured: Measurement, tolerance: float) -> bool:
    """Tell whether enough pairs have run. Unlike the search, which drops a loser at once, this must prove a loss."""
    pairs, estimate = min(measured.runs), measured.gain.estimate
    if measured.gain.is_gain or is_slower(measured, tolerance) or pairs >= MOST_PAIRS:
        return True
    return pairs >= FEWEST_PAIRS and 1 / HOPELESS[FEWEST_PAIRS - 1] < estimate < HOPELESS[pairs]


def _compared(
    runner: Runner,
    old: Candidate,
    new: Candidate,
    calls: int | None,
    tolerance: float | None,
    say: Callable[[str], None],
) -> Comparison:
    """Verify and, given a `tolerance`, time. Changed results are timed too, since the change may be meant."""
    first = observe(runner, old)
    if not first.finished:
        return Comparison.of(Verification("unverified", why_unfinished(first)), None)
    verifier = Verifier(runner, old, first)
    verification = Verification("unverified", "The budget ended before the verdict. Raise --budget.")
    try:
        say("Comparing results")
        verification, trial = verifier.verify_whole(new)
        if tolerance is None or trial is None or not trial.finished:
            return Comparison.of(verification, None)
        say("Timing both in turn")
        time, goal = Stopwatch(runner, verifier.caps_for, math.inf).time, Goal("total", calls, hot_calls(first.record))
        measured = alternate([], [], lambda: time(old), lambda: time(new), goal, lambda x: is_clear(x, tolerance))
        return Comparison.of(verification, measured)
    except BudgetSpent:
        return Comparison.of(
            verification, None, verification.reason or "The budget ended before the timing. Raise --budget."
        )
    except Unfinished as stop:
        return Comparison.of(verification, None, verification.reason or f"A timed run did not finish: {stop}")


def compare_with_base(
    script: str, base: str, options: Options, progress: Callable[[str], None], tolerance: float = DEFAULT_TOLERANCE
) -> BaseComparison:
    if not 0 <= tolerance < math.inf:
        raise UsageError(f"--tolerance must be a percentage of zero or more, and is {tolerance}.")
    new = Candidate.read(options.path_of(script))
    commit = Commit.find(base, new.script.parent)
    with options.runner(progress) as runner:
        mirror = commit.mirror(runner.scratch / "base")
        runner.executor.mirrors = [mirror]
        if not mirror.place_of(new.script).is_file():
            raise UsageError(f"{script} does not exist at {base}. Choose a commit that has it under this name.")
        progress(f"Profiling {new.script.name} at {base}")
        try:
            old = Candidate.read(mirror.place_of(new.script))
            result = _compared(runner, old, new, options.calls, tolerance if options.timing else None, progress)
        except (ScriptError, UsageError) as error:
            hint = "There it has only the commit's files, and those that Git ignores."
            raise type(error)(f"At {base}: {str(error).replace(str(mirror.root), '')}\n{hint}") from None
    slower = result.measurement is not None and is_slower(result.measurement, tolerance)
    return BaseComparison(**vars(result), script=script, base=base, commit=commit.id, slower=slower)


def exit_code(result: BaseComparison, gates: Sequence[str]) -> int:
    """Choose the exit status. What could not be checked does not pass."""
    if ("change" in gates and result.verdict == "different") or ("slowdown" in gates and result.slower):
        return FAILED
    if ("change" in gates and result.verdict == "unverified") or ("slowdown" in gates and not result.measurement):
        return UNCHECKED
    return 0


def _speed(result: BaseComparison) -> str:
    if result.measurement is None:
        return "It was not timed."
    gain = result.measurement.gain
    if result.slower or gain.is_loss:
        tolerated = "" if result.slower else ", which may be within the tolerance"
        return f"It is {1 / gain.estimate:.2f}x slower{tolerated}."
    if gain.is_gain:
        return f"It is {gain.estimate:.2f}x faster." if result.verdict == "equal" else "It takes less time."
    return "No change in speed is proven."


def markdown(result: BaseComparison, calls: int | None = None) -> str:
    verdict = {"equal": "are the same", "different": "differ", "unverified": "could not be verified"}[result.verdict]
    title = f"### {as_text(result.script)} against {as_text(result.base)} ({result.commit[:12]})"
    parts = [title, f"**The results {verdict}. {_speed(result)}**"]
    if result.reason:
        parts.append(
            f"With the commit as the original, and the working tree as the candidate: {as_text(result.reason)}"
        )
    if result.verification and result.verification.caveat:
        parts.append(f"{as_text(result.verification.caveat)}.")
    if measured := result.measurement:
        rows = [
            ("", "Commit", "Working tree", "Gain (98% interval)"),
            ("---", *["---:"] * 3),
            *formatting.rows(measured),
        ]
        rows += [(f"For {calls:,} calls", "", "", str(measured.gain))] if calls else []
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        notes = [
            "Runs: {} of the commit and {} of the working tree, in turn.".format(*measured.runs),
            "The times are projected from shortened loops." if result.projected else "",
            formatting.break_even(measured),
        ]
        parts.append(" ".join(filter(None, notes)))
    return "\n\n".join(parts)


def run(
    args: list[str],
    as_json: bool,
    script: str,
    base: str,
    fail_on: Sequence[str] = ("change",),
    tolerance: float = DEFAULT_TOLERANCE,
    **given: Any,
) -> int:
    options = Options(args=args, **given)
    for kind in (kind for kind in fail_on if kind not in GATES):
        raise UsageError(f"--fail-on does not know {kind!r}. Choose from {', '.join(GATES)}.")
    if "slowdown" in fail_on and not options.timing:
        raise UsageError("--fail-on slowdown needs timing. Leave out --no-timing.")
    with console.progress() as say:
        result = compare_with_base(script, base, options, say, tolerance)
    summary = markdown(result, options.calls)
    if as_json:
        print_json(dataclasses.asdict(result) | {"markdown": summary})
    else:
        print(summary)
    return exit_code(result, fail_on)
