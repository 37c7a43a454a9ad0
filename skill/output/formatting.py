"""Figures and verdicts in words, alike in the report and on the terminal."""

import shlex

from ...probes.timing.ab_test import Measurement, Timing
from ...probes.verification.verdict import Verification
from ..claude_settings import PROPOSER
from ..results import Attempt, Comparison, Hypothesis, Optimization, SizeCheck
from ..supported_versions import warnings_for

# The command's own polling and the system's chores stay well below this fraction of the cores.
DISTURBED_ABOVE = 0.25


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.2g} ms"
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 3 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


def time_left(seconds: float) -> str:
    return f"about {round(seconds / 60)} min left" if seconds >= 60 else "under a minute left"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def rows(measured: Measurement) -> list[tuple[str, str, str, str]]:
    """Tabulate each figure's name, its values before and after, and their ratio."""
    before, after = measured.before, measured.after
    if before.unfinished:
        gain = f"over {measured.speedup:.2f}x" if measured.speedup else "unknown"
        return [("Whole run", f"over {duration(before.total)}", duration(after.total), gain)]
    whole = "First iterations" if before.open_ended else "Whole run"
    return [
        (whole, duration(before.total), duration(after.total), str(measured.total)),
        ("Staging", duration(before.staging), duration(after.staging), str(measured.staging)),
        ("Steady state", duration(before.steady), duration(after.steady), str(measured.steady)),
        ("Peak memory", size(before.memory), size(after.memory), str(measured.memory)),
    ]


def parts_of(timing: Timing) -> dict[str, float]:
    parts = {"imports": timing.imports, "staging": timing.staging, "steady state": timing.steady}
    return parts | {"set-up and the rest": max(0.0, timing.total - sum(parts.values()))}


def ratios(attempt: Attempt) -> tuple[str, str, str]:
    """Return an attempt's gains in staging, steady state and memory. A run that never got going has none of them."""
    measured = attempt.measurement
    if measured is None or measured.before.unfinished:
        return "", "", ""
    steady = str(measured.steady) if attempt.set_up_seconds is None else "set-up only"
    return str(measured.staging), steady, str(measured.memory)


def break_even(measured: Measurement) -> str:
    if measured.break_even_calls is None:
        return ""
    if measured.after.staging > measured.before.staging:
        return f"It starts later but runs faster, so it wins from {measured.break_even_calls:,} iterations on."
    return f"It starts sooner but runs slower, so it wins only up to {measured.break_even_calls:,} iterations."


def size_rows(checks: list[SizeCheck]) -> list[tuple[str, str, str, str]]:
    """Tabulate each size, the original, the optimized script, and what was checked."""

    def cost(timing: Timing | None) -> str:
        if timing is None:
            return "does not finish"
        return f"{duration(timing.total)}{' (projected)' if timing.projected else ''}, {size(timing.memory)}"

    def checked(x: SizeCheck) -> str:
        return "same results" if x.verified else "a second tree agrees" if x.second_tree else "runs to its end"

    return [(x.setting, cost(x.before), cost(x.after), checked(x)) for x in checks]


def check_rows(verified: Verification) -> list[tuple[str, int, str, int]]:
    """Tabulate what was compared, its numbers, their largest difference, and how many are sensitive."""
    checks = (check for check in verified.functions + verified.outputs if check.numbers)
    return [(x.name, x.numbers, f"{x.largest_difference:.0e}", x.sensitive) for x in checks]


def cautions(result: Comparison) -> list[str]:
    """Return the sentences that qualify the headline."""
    loosely = [*result.verification.approximations, result.verification.caveat] if result.verification else []
    if result.measurement and result.measurement.before.path_search_cut:
        loosely.append(
            "The original's path search was stopped early, and its time projected. "
            "The full search might find a path with a faster steady state"
        )
    loosely.append(disturbance(result.measurement))
    sentences = [result.reason, *(f"{sentence}." for sentence in loosely if sentence)]
    return list(filter(None, sentences + (_of_environment(result) if isinstance(result, Optimization) else [])))


def _of_environment(result: Optimization) -> list[str]:
    sentences = warnings_for(result.environment)
    before, after = result.profile.memory_of, (result.remaining or result.profile).memory_of
    if before != after:
        sentences.append(f"Memory was measured on the {before} for the original, and on the {after} afterwards.")
    elif before == "device":
        sentences.append("Memory was measured on the device, and not on the host.")
    return sentences


def disturbance(measured: Measurement | None) -> str:
    load = max(measured.before.foreign_load, measured.after.foreign_load) if measured else 0.0
    sentence = f"Other programs used {load:.0%} of the cores during the timing, so repeat it on an idle machine"
    return sentence if load > DISTURBED_ABOVE else ""


def method(result: Optimization) -> str:
    before, after = result.measurement.runs if result.measurement else (0, 0)
    if result.confirmed:
        version = "the optimized file"
    elif result.sizes:
        version = f"the optimized script, both at {result.sizes[1].setting}"
    else:
        version = "the best version during the search. The final file was not timed again"
    return (
        "Staging is the work before a function first runs: path search, tracing, lowering and compiling. "
        "The steady state is the computation itself. The whole run also includes imports. "
        f"Each timing is a fresh process: {before} of the original and {after} of {version}."
    )


def time_by_part(fractions: dict[str, float]) -> str:
    return ", ".join(f"{part} {fraction:.0%}" for part, fraction in fractions.items())


def credit(hypothesis: Hypothesis) -> str:
    return "proposed by Claude" if hypothesis.rule == PROPOSER else f"rule {hypothesis.rule}"


def effect(attempt: Attempt) -> str:
    if attempt.set_up_seconds is not None:
        return f"It saves {duration(attempt.set_up_seconds)} of set-up."
    return break_even(attempt.measurement) if attempt.measurement else ""


def coverage(verified: Verification | None) -> str:
    """Say how much of a run was checked, and with which arguments, if any."""
    if not (verified and (checked := verified.coverage)):
        return ""
    arguments = f" The arguments were: {shlex.join(checked.arguments)}" if checked.arguments else ""
    if checked.extent == "whole run":
        return f"Both scripts ran to the end.{arguments}"
    calls = f"{checked.checked_calls} calls of {checked.function}()"
    if checked.extent == "spot checks":
        return f"The new script ran to the end, and the original recomputed {calls} along the way.{arguments}"
    later = f", and {calls} up to call {checked.last_checked_call:,}" if checked.checked_calls else ""
    return f"Only the first {checked.iterations:,} iterations were compared{later}.{arguments}"


def headline(result: Comparison) -> str:
    is_delivered = not isinstance(result, Optimization) or (result.optimized and not result.sizes)
    return f"{outcome(result)} {coverage(result.verification) if is_delivered else ''}".rstrip()


def outcome(result: Comparison) -> str:
    measured = result.measurement
    if result.verdict != "equal":
        return "The results differ." if result.verdict == "different" else "The results could not be verified."
    if isinstance(result, Optimization) and not result.optimized:
        if not result.attempts:
            return "No rule found anything worth trying, so the script stays as it is."
        return "No change was measurably better, so the script stays as it is."
    if measured is None:
        return "The results are the same."
    is_exact = not (result.verification and result.verification.approximations)
    results = "the same results" if is_exact else "results that differ only as you allowed"
    if measured.before.unfinished:
        gain = f"At least {measured.speedup:.1f}x faster" if measured.speedup else "It now runs"
        projected = (
            " for its first iterations" if measured.after.open_ended else " (projected)" * measured.after.projected
        )
        return (
            f"{gain}, with {results}. The original was still staging after {duration(measured.before.total)}, "
            f"and the new script takes {duration(measured.after.total)}{projected}."
        )
    times = f"{duration(measured.before.total)} to {duration(measured.after.total)}"
    times += f" at {result.sizes[1].setting}" if isinstance(result, Optimization) and result.sizes else ""
    if measured.before.open_ended:
        times += f" for the first iterations of a loop that can end early, each {measured.steady.estimate:.1f}x as fast"
    elif measured.before.projected or measured.after.projected:
        times += ", projected from shortened runs"
    if result.faster:
        return f"{measured.total.estimate:.1f}x faster ({times}), with {results}."
    if isinstance(result, Optimization) and result.sizes:
        return f"It now finishes at {result.sizes[-1].setting}, and gives {results} at two smaller sizes."
    if isinstance(result, Optimization):
        return (
            f"{measured.gain.estimate:.1f}x better by the chosen objective, with {results}. The run goes from {times}."
        )
    return f"The results are the same, and the candidate is not measurably faster ({times})."


def iterations(result: Optimization) -> int | None:
    """Return the iterations of the main loop in a full run. They are unknown if it can end early, or never began."""
    is_open = any(loop.total is None for loop in result.profile.capped)
    return result.profile.hot_calls if result.profile.finished and not is_open else None
