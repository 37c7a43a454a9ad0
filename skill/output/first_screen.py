"""What the report and the terminal say first: what to run, the time saved, what was checked, and what is still slow."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...probes.harness.protocol import STAGING_PHASES
from ...probes.profiling.profile import Profile
from ...probes.project.candidate import Candidate
from ...probes.timing.ab_test import Measurement
from ...probes.verification.verdict import Verification
from ...rewriters.editing.bundle_runtime import PACKAGE
from ..results import Optimization
from .formatting import coverage, duration, parts_of, time_by_part

# A smaller part of the run is not worth naming.
LEAST_FRACTION = 0.05
_STAGING_STEPS = dict(zip(STAGING_PHASES, ("the path search", "tracing", "lowering", "compiling"), strict=True))


@dataclass(frozen=True)
class Answer:
    label: str
    text: str
    command: str = ""


def _as_typed(path: Path, depth: int) -> list[str]:
    """`depth` counts the packages around a script that is run with -m."""
    return ["-m", ".".join(path.with_suffix("").parts[-depth - 1 :])] if depth else [str(path)]


def command_for(optimized: Path, depth: int, args: Sequence[str]) -> str:
    if optimized.suffix == ".patch":
        return shlex.join(["git", "apply", str(optimized.resolve())])
    return shlex.join(["python", *_as_typed(optimized, depth), *args]) if optimized.suffix == ".py" else ""


def instructions_for(optimized: Path, script: Path, delivered: Candidate, depth: int) -> str:
    if optimized.suffix == ".patch":
        return "Run that at the top of your repository."
    sentences = [] if optimized.suffix == ".py" else [f"Open {optimized} in place of your notebook."]
    files = [name for name in delivered.files if not name.startswith(f"{PACKAGE}/")]
    if len(files) < len(delivered.files):
        place = "beside its top-level package" if depth else "beside it"
        sentences.append(f"It needs the folder {PACKAGE} {place}, unless your Python has that package.")
    if files:
        sentences.append(f"It needs the file {' and the file '.join(files)} beside it.")
    if copies := ", ".join(delivered.copies.values()):
        sentences.append(f"It loads {copies} in place of your modules, so make later edits there.")
    applying = shlex.join(["tc-optimize", "apply", *_as_typed(script, depth)])
    return "\n".join([*sentences, f"To change your own files: {applying}"])


def _time_saved(result: Optimization, measured: Measurement) -> str:
    before, after = measured.before, measured.after
    saved = before.total - after.total
    if result.sizes:
        real = result.sizes[-1]
        extent = " for its first iterations" if real.after.open_ended else " (projected)" * real.after.projected
        return (
            f"Unknown, since the original does not finish at {real.setting}. "
            f"There the new script takes {duration(real.after.total)}{extent}."
        )
    if before.unfinished:
        bound = f"At least {duration(saved)} per run. " if result.faster and not after.open_ended else ""
        return f"{bound}The original was stopped before its first result, so its full time is unknown."
    if not result.faster:
        return "None is proven for the whole run."
    search = f"The search took {duration(result.search_seconds)}"
    if before.open_ended:
        pace = before.open_pace - after.open_pace
        further = f", and {duration(pace)} in each further one" if pace > 0 else ""
        return f"About {duration(saved)} in the first iterations{further}. {search}."
    runs = math.ceil(result.search_seconds / saved)
    when = f"after {runs:,} runs" if runs > 1 else "in the first run"
    return f"About {duration(saved)} per run. {search}, so it pays off {when}."


def _checked(result: Optimization, verified: Verification) -> str:
    if result.sizes:
        settings = " and at ".join(x.setting for x in result.sizes if x.verified)
        return f"The results agree at {settings}. At the real size there is no original to compare with."
    compared = verified.functions + verified.outputs
    sensitive = sum(x.sensitive for x in compared)
    steady = sum(x.numbers for x in compared) - sensitive  # the largest difference is of these alone
    # An approximation has a sentence of its own, with a larger difference.
    if verified.approximations or not steady:
        return coverage(verified)
    largest = max(x.largest_difference for x in compared)
    closeness = f"to a relative {largest:.0e}" if largest else "exactly"
    others = f" Another {sensitive:,} are times, or are sensitive to rounding." if sensitive else ""
    return f"In double precision, {steady:,} numbers agree {closeness}.{others} {coverage(verified)}".strip()


def _within_staging(profile: Profile) -> str:
    longest = max(STAGING_PHASES, key=lambda phase: profile.phases.get(phase, 0.0))
    return f"The longest step of staging is {_STAGING_STEPS[longest]}."


def _within_steady_state(profile: Profile) -> str:
    steady = profile.phases.get("steady execution", 0.0)
    hot = [x for x in profile.functions if (x.steady_seconds_per_call or 0) * (x.calls - 1) > steady / 2]
    sentences = [f"Most of the steady state is in calls of {max(hot, key=lambda x: x.calls).name}."] if hot else []
    if profile.time_by_part:
        sentences.append(f"Inside the slowest jitted function: {time_by_part(profile.time_by_part)}.")
    return " ".join(sentences)


def _time_now(result: Optimization, measured: Measurement) -> str:
    """The fractions come from the timed runs, since a profile of a few iterations overstates staging."""
    parts = parts_of(measured.after)
    names, total = sorted(parts, key=parts.__getitem__, reverse=True), sum(parts.values())
    fractions = ", ".join(f"{x} {parts[x] / total:.0%}" for x in names if parts[x] >= LEAST_FRACTION * total)
    sentence = f"At {result.sizes[1].setting}: {fractions}." if result.sizes else f"{fractions.capitalize()}."
    within = {"staging": _within_staging, "steady state": _within_steady_state}.get(names[0])
    return f"{sentence} {within(result.remaining) if within and result.remaining else ''}".strip()


def _time_of_original(profile: Profile) -> str:
    if profile.bottleneck == "memory" or not profile.phases:
        return ""
    projected = (
        f"A full run is projected at {duration(profile.projected_seconds)}." if profile.projected_seconds else ""
    )
    if profile.bottleneck == "staging":
        return f"Mostly staging. {_within_staging(profile)} {projected}".strip()
    return " ".join(filter(None, ["Mostly execution.", _within_steady_state(profile), projected]))


def answers(result: Optimization) -> list[Answer]:
    if not (result.optimized and result.measurement and result.verification):
        found = [
            Answer("What to run", "Your script, as it is. No optimized version was written."),
            Answer("What takes the time", _time_of_original(result.profile)),
        ]
    else:
        found = [
            Answer("What to run", result.instructions, result.command),
            Answer("Time saved", _time_saved(result, result.measurement)),
            Answer("What was checked", _checked(result, result.verification)),
            Answer("What takes the time now", _time_now(result, result.measurement)),
        ]
    return [answer for answer in found if answer.text]
