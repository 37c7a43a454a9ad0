"""Runs the XLA experiments that a profile calls for. They change nothing, and no headline rests on them."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ...probes.errors import BudgetSpent, Skipped
from ...probes.running.runner import Runner
from ...probes.timing.ab_test import Stopwatch
from ...probes.xla import autotuning, fusion
from ...probes.xla import compilation_cache as rerun
from ...probes.xla.flags import is_supported, promising
from ..results import XlaFindings
from ..versions import Version

Finding = TypeVar("Finding")


def examine(
    runner: Runner, original: Version, best: Version, stopwatch: Stopwatch | None, say: Callable[[str], None]
) -> XlaFindings:
    """Examine the original, and `best`, which the user will run. Without a `stopwatch`, no rerun is timed."""
    skipped: dict[str, str] = {}

    def attempt(name: str, experiment: Callable[[], Finding]) -> Finding | None:
        try:
            return experiment()
        except Skipped as reason:
            skipped[name] = str(reason)
        except BudgetSpent:
            skipped[name] = "the budget has no time left for it"
        except KeyboardInterrupt:
            skipped[name] = "it was interrupted"
            runner.budget.cancel()
        return None

    say("Experimenting with XLA")
    warm = attempt("rerun", lambda: rerun.measure(stopwatch, best.candidate, best.trial)) if stopwatch else None
    tuned = attempt("GPU autotuning", lambda: autotuning.measure(runner, best.candidate, best.trial))
    found = attempt("fusion", lambda: fusion.find(runner, original.candidate, original.trial))
    cured = bool(found) and best is not original and not best.trial.record.fusions
    unfused = None
    if found and not cured:
        unfused = attempt("without fusion", lambda: fusion.without_fusion(runner, original.candidate, original.trial))
    record = best.trial.record
    unsupported = (
        attempt("flags", lambda: [x.text for x in promising(record) if not is_supported(x.text, record)]) or []
    )
    return XlaFindings(found, cured, unfused, tuned, warm, unsupported, skipped)


def summary(findings: XlaFindings) -> Iterator[str]:
    """Yield the findings as lines for the terminal."""
    if findings.fusion and not findings.cured:
        largest, unfused = findings.fusion.fusions[0], findings.unfused
        places = ", ".join(f"{site.file}:{site.line}" for site in largest.lines) or "library code"
        yield f"XLA fuses {largest.operations:,} operations from {places} into one kernel."
        if unfused:
            times = f"{findings.fusion.compile_seconds:.1f} s with fusion, {unfused.compile_seconds:.1f} s without"
            yield f"Compiling: {times}, which {'confirms' if unfused.confirms else 'does not confirm'} it as the cause."
    if tuned := findings.autotuning:
        times = f"{tuned.default[0].seconds:.1f} s with autotuning, {tuned.off[0].seconds:.1f} s without"
        yield f"Compiling {tuned.function}: {times}."
    if findings.unsupported_flags:
        yield f"This XLA does not know {', '.join(findings.unsupported_flags)}."
    if (again := findings.rerun) and again.gain.is_gain:
        yield f"A rerun with JAX's compilation cache is a further {again.gain} faster; the report has the settings."
