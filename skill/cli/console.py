"""Live progress, and summaries that fit one screen."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn
from rich.table import Table

from ...probes.profiling.profile import Profile
from ...rewriters.rule import Rule
from ..output import first_screen, formatting, xla_findings
from ..results import Comparison, Optimization, ProfileResult

MOST_CHANGES = 8
SILENT_SECONDS = 12.0  # the longest time between two lines of progress


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    console, started = _console(stderr=True), time.monotonic()
    columns = (SpinnerColumn(), TimeElapsedColumn())
    last, step, is_done = started, "Starting", threading.Event()

    def say(message: str) -> None:
        nonlocal last, step
        last = time.monotonic()
        step = step if message.startswith(" ") else message.partition(":")[0]
        console.print(f"{last - started:4.0f} s  {message}")

    def repeat() -> None:
        while not is_done.wait(last + SILENT_SECONDS - time.monotonic()):
            if time.monotonic() - last >= SILENT_SECONDS:
                say(f"  still {step[0].lower()}{step[1:]}")

    threading.Thread(target=repeat, daemon=True).start()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as spinner:
        spinner.add_task("")
        try:
            yield say
        finally:
            is_done.set()


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def show_comparison(result: Comparison) -> None:
    console = _console()
    is_search = isinstance(result, Optimization)
    console.print(formatting.outcome(result) if is_search else formatting.headline(result), style="bold")
    for sentence in formatting.cautions(result):
        console.print(sentence)
    for answer in first_screen.answers(result) if isinstance(result, Optimization) else []:
        console.print(f"{answer.label}: " + "\n  ".join(filter(None, [answer.command, *answer.text.splitlines()])))
    if result.measurement:
        console.print(_table(("", "Before", "After", "Gain (98% interval)"), formatting.rows(result.measurement)))
        if sentence := formatting.break_even(result.measurement):
            console.print(sentence)
    if isinstance(result, Optimization):
        if result.sizes:
            console.print(_table(("Size", "Before", "After", "Checked"), formatting.size_rows(result.sizes)))
        kept = [attempt.hypothesis for attempt in result.attempts if attempt.outcome == "kept" and result.optimized]
        for hypothesis in kept[:MOST_CHANGES]:
            console.print(f"  {hypothesis.where}: {hypothesis.change} ({formatting.credit(hypothesis)})")
        if result.claude:
            console.print(str(result.claude))
        for sentence in [*xla_findings.summary(result.xla), *result.specs.remarks]:
            console.print(sentence)
        written = [result.optimized, *result.copies, result.report, result.html, result.specs.saved_to]
        console.print("Wrote " + " and ".join(filter(None, written)))


def _overview(profile: Profile) -> str:
    ending = "" if profile.finished else ", and did not finish"
    memory = " of the device's memory" if profile.memory_of == "device" else ""
    projected = profile.projected_seconds
    ending += f"; a full run is projected at {formatting.duration(projected)}" if projected else ""
    return (
        f"It ran for {formatting.duration(profile.seconds)} in {formatting.size(profile.peak_bytes)}{memory}{ending}.\n"
        f"{profile.qubits} qubits, depth {profile.depth}, batch {profile.batch or 1}, "
        f"{profile.backend} {profile.dtype}.\n"
        + ", ".join(f"{phase} {formatting.duration(seconds)}" for phase, seconds in profile.phases.items())
    )


def show_profile(result: ProfileResult) -> None:
    console, profile = _console(), result.profile
    console.print(f"The bottleneck is {profile.bottleneck}.", style="bold")
    console.print(_overview(profile))
    lines = [
        (f"{x.file}:{x.line}", x.function, formatting.duration(x.seconds), next(iter(x.phases))) for x in profile.lines
    ]
    console.print(_table(("Line", "In", "Time", "Mostly"), lines))
    if profile.time_by_part:
        console.print(f"Inside the slowest jitted function: {formatting.time_by_part(profile.time_by_part)}.")
    for call in profile.functions:
        if call.recompilations:
            console.print(f"{call.name} was compiled again {call.recompilations} times: {'; '.join(call.causes)}.")
    for sentence in xla_findings.summary(result.xla):
        console.print(sentence)
    for hypothesis in result.hypotheses[:MOST_CHANGES]:
        console.print(f"Worth trying at {hypothesis.where}, {hypothesis.rule}: {hypothesis.change}")


def show_rules(rules: Sequence[Rule], in_full: bool) -> None:
    console = _console()
    for rule in rules:
        console.print(f"{rule.name:14}{rule.summary}")
        if in_full:
            console.print(f"\n{rule.manual}\n\nTrade-off: {rule.tradeoff}")
