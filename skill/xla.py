"""Runs the XLA probes that a profile calls for. They change nothing, and no headline rests on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from ..probes import autotuning, fusion, rerun
from ..probes.autotuning import Autotuning
from ..probes.errors import BudgetSpent
from ..probes.fusion import FusionFinding, Unfused
from ..probes.rerun import Rerun
from ..probes.timing import Stopwatch
from ..probes.trials import Runner, Skipped
from ..probes.xla_flags import is_supported, promising

if TYPE_CHECKING:  # the judge imports the results, which hold these findings
    from .judge import Version

Finding = TypeVar("Finding")


@dataclass(frozen=True)
class XlaFindings:
    fusion: FusionFinding | None = None  # of the original
    cured: bool = False  # the optimized script has no oversized fusion
    unfused: Unfused | None = None
    autotuning: Autotuning | None = None
    rerun: Rerun | None = None
    unsupported_flags: list[str] = field(default_factory=list)  # of those that were worth a trial
    skipped: dict[str, str] = field(default_factory=dict)  # by probe, the reason


def examine(
    runner: Runner, original: "Version", best: "Version", stopwatch: Stopwatch | None, say: Callable[[str], None]
) -> XlaFindings:
    """`best` is the version that the user will run. Without a `stopwatch`, its rerun is not measured."""
    skipped: dict[str, str] = {}

    def attempt(name: str, probe: Callable[[], Finding]) -> Finding | None:
        try:
            return probe()
        except Skipped as reason:
            skipped[name] = str(reason)
        except BudgetSpent:
            skipped[name] = "the budget has no time left for it"
        except KeyboardInterrupt:
            skipped[name], runner.budget = "it was interrupted", 0.0
        return None

    say("Probing XLA")
    warm = attempt("rerun", lambda: rerun.measure(stopwatch, best.candidate, best.trial)) if stopwatch else None
    tuned = attempt("GPU autotuning", lambda: autotuning.probe(runner, best.candidate, best.trial))
    found = attempt("fusion", lambda: fusion.find(runner, original.candidate, original.trial))
    cured = bool(found) and best is not original and not best.trial.record.fusions
    unfused = None
    if found and not cured:
        unfused = attempt("without fusion", lambda: fusion.without_fusion(runner, original.candidate, original.trial))
    flags = promising(best.trial.record)
    unsupported = attempt("flags", lambda: [flag.text for flag in flags if not is_supported(flag.text)]) or []
    return XlaFindings(found, cured, unfused, tuned, warm, unsupported, skipped)


def summary(findings: XlaFindings) -> Iterator[str]:
    """Lines for the terminal."""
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
