"""`optimize`, `profile` and `compare`, for Python and for the command line."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..probes.diagnosis import diagnose, hot_calls, observe, why_unfinished
from ..probes.errors import BudgetSpent, UsageError
from ..probes.timing import Goal, Objective, Stopwatch, Unfinished
from ..probes.trials import Runner
from ..probes.verification import Verification, Verifier
from ..rewriters.catalogue import RULES, chosen_rules
from ..rewriters.rule import Rule
from . import environment
from .agenda import LEAST_SHARE, hypothesis_of, survey
from .claude.records import PROPOSER, Settings
from .delivery import Outputs
from .judge import Judge, Version
from .loop import run_loop
from .report import Report
from .rescue import rescue
from .results import Advice, Comparison, Optimization, ProfileResult
from .scaling import SCALABLE_DEADLINE_SHARE, Refused, Scaling
from .search import Search
from .tuner import Tuner
from .xla import XlaFindings, examine

StrPath = str | os.PathLike[str]
Progress = Callable[[str], None]

DEFAULT_BUDGET = 600.0


def _silent(_: str) -> None:
    pass


def check_options(
    budget: float, objective: str = "total", calls: int | None = None, max_memory: int | None = None
) -> None:
    for name, value in (("--budget", budget), ("--calls", calls), ("--max-memory", max_memory)):
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{name} must be a number above zero, and is {value}.")
    if objective not in get_args(Objective):
        raise UsageError(f"{objective!r} is no objective. Choose from {', '.join(get_args(Objective))}.")


def _observed(runner: Runner, script: Candidate, say: Progress, deadline_share: float | None = None) -> Version:
    say(f"Profiling {script.script.name}")
    return Version(script, observe(runner, script, deadline_share), Verification("equal"))


def _advice(version: Version, rules: Sequence[Rule], goal: Goal) -> list[Advice]:
    obstacles = survey(version, rules, goal)[1]
    place = version.candidate.place
    return list(
        dict.fromkeys(Advice(rule.name, x.line, x.reason, x.file, place(x.file, x.line)) for rule, x in obstacles)
    )


def profile(
    script: StrPath,
    args: Sequence[str] = (),
    *,
    budget: float = DEFAULT_BUDGET,
    max_memory: int | None = None,
    allow_network: bool = False,
    ray: str | None = None,
    python: StrPath | None = None,
    progress: Progress = _silent,
) -> ProfileResult:
    """Run a script, and say where its time and memory go. Nothing is written."""
    check_options(budget, max_memory=max_memory)
    original = Candidate.read(Path(script))
    with Runner.open(args, budget, allow_network, ray, python) as runner:
        version = _observed(runner, original, progress, deadline_share=1.0)
        findings = examine(runner, version, version, None, progress)
    leads = [lead for lead in survey(version, RULES, Goal())[0] if lead.share >= LEAST_SHARE]
    hypotheses = [hypothesis_of(lead, original, original) for lead in leads]
    advice = _advice(version, RULES, Goal())
    return ProfileResult(str(script), diagnose(version.trial, max_memory), hypotheses, advice, findings)


def compare(
    original: StrPath,
    candidate: StrPath,
    args: Sequence[str] = (),
    *,
    timing: bool = True,
    budget: float = DEFAULT_BUDGET,
    calls: int | None = None,
    allow_network: bool = False,
    ray: str | None = None,
    python: StrPath | None = None,
    progress: Progress = _silent,
) -> Comparison:
    """Say whether two scripts give the same results and, if so, which is faster. Nothing is written."""
    check_options(budget, calls=calls)
    ours, theirs = Candidate.read(Path(original)), Candidate.read(Path(candidate))
    verification = Verification("unverified", "The budget ended before the verdict. Raise --budget.")
    with Runner.open(args, budget, allow_network, ray, python) as runner:
        first = _observed(runner, ours, progress).trial
        if not first.finished:
            return Comparison.of(Verification("unverified", why_unfinished(first)), None)
        verifier = Verifier(runner, ours, first)
        try:
            progress("Comparing results")
            verification, _ = verifier.verify(theirs, suspicious=True)
            if not timing or verification.verdict != "equal":
                return Comparison.of(verification, None)
            progress("Timing both in turn")
            stopwatch = Stopwatch(runner, verifier.caps_for, math.inf)
            return Comparison.of(
                verification, stopwatch.compare(ours, theirs, Goal("total", calls, hot_calls(first.record)))
            )
        except BudgetSpent:
            return Comparison.of(verification, None, verification.reason or "The budget ended before the timing.")
        except Unfinished as stop:
            return Comparison.of(verification, None, f"A timed run did not finish: {stop}")


def optimize(
    script: StrPath,
    args: Sequence[str] = (),
    *,
    budget: float = DEFAULT_BUDGET,
    objective: Objective = "total",
    calls: int | None = None,
    max_memory: int | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    allow: Sequence[Allowance] = (),
    spec: StrPath | Sequence[StrPath] = (),
    save_spec: StrPath | None = None,
    isolate: bool = False,
    force: bool = False,
    html: bool = False,
    claude: bool = False,
    claude_model: str | None = None,
    claude_rounds: int | None = None,
    claude_tokens: int | None = None,
    allow_network: bool = False,
    ray: str | None = None,
    python: StrPath | None = None,
    progress: Progress = _silent,
) -> Optimization:
    """Write NAME_report.md beside a script and, if a verified version is better, NAME_optimized.py."""
    check_options(budget, objective, calls, max_memory)
    for kind in (kind for kind in allow if kind not in get_args(Allowance)):
        raise UsageError(f"--allow does not know {kind!r}. Choose from {', '.join(get_args(Allowance))}.")
    rules = chosen_rules(only, skip)
    original = Candidate.read(Path(script))
    outputs = Outputs(Path(script), force, html)
    outputs.check()
    tuner = Tuner(original, spec, save_spec, only, skip, (list(args), objective, calls, max_memory, sorted(allow)))
    proposer = None
    if settings := Settings.of(claude, claude_model, claude_rounds, claude_tokens):
        from .claude.proposer import Claude  # the SDK is slow to import

        proposer = Claude(settings, progress, is_last=not (allow or isolate))
    with Runner.open(args, budget, allow_network, ray, python) as runner:
        scaling = Scaling(runner, original, progress)

        def searched() -> tuple[Version, Search]:
            written = _observed(runner, original, progress, SCALABLE_DEADLINE_SHARE if scaling.ladders else None)
            ending = written.trial.record.ending
            first = (ending in ("deadline", "memory") and scaling.shrink()) or written
            goal = Goal("memory" if ending == "memory" else objective, calls, hot_calls(first.trial.record))
            tuning = tuner.tuning_for(written.trial.record, first.trial.record)
            search = Search(runner, Judge(runner, first, goal, max_memory), rules, goal, progress, tuning)
            if proposer and not written.trial.finished:
                proposer.decline("the script does not finish as written. Run it at a smaller size, or raise --budget")
            if first.trial.finished:
                run_loop(search, isolate, allow, proposer)
            return written, search

        written, search = tuner.with_kept_runs(runner, searched, progress)
        first, goal, rules = search.original, search.goal, search.rules
        verification = (
            _final_verification(search) if first is written else _at_real_size(search, scaling, written, rules)
        )
        delivered = search.delivered if search.kept else None
        comparison = Comparison.of(verification, search.measurement, search.note)
        why = "nothing has changed since the saved search" if search.is_repeat else "the search ran at a smaller size"
        findings = XlaFindings(skipped={"all": why})
        if first is written and not search.is_repeat:
            findings = examine(runner, first, search.best if delivered else first, search.judge.stopwatch, progress)
        result = Optimization(
            **vars(dataclasses.replace(comparison, projected=comparison.projected or first is not written)),
            script=str(script),
            optimized=str(outputs.optimized) if delivered else None,
            report=str(outputs.report),
            html=str(outputs.page) if html else None,
            objective=goal.objective,
            confirmed=bool(delivered and search.confirmation and first is written),
            search_seconds=runner.elapsed,
            profile=diagnose(written.trial, max_memory),
            attempts=search.attempts,
            advice=_advice(first, rules, goal),
            environment=environment.describe(first.trial.record.devices) | runner.hardware,
            rival=search.rival,
            claude=proposer.consultation if proposer else None,
            xla=findings,
            size=search.best.trial.record.size if delivered else None,
            sizes=scaling.checks if delivered else [],
            specs=tuner.account(search, verification.verdict),
            copies=[str(Path(script).parent / name) for name in delivered.copies.values()] if delivered else [],
        )
        report = Report(result, original, delivered, stale=not delivered and outputs.optimized.exists())
        outputs.write(report.markdown(), delivered, report.html() if html else "")
        tuner.save(search, result.specs)
    return result


def _final_verification(search: Search) -> Verification:
    if not search.original.trial.finished:
        return Verification("unverified", why_unfinished(search.original.trial))
    if search.kept:
        return search.best.verification
    doubts = [x.reason for x in search.attempts if x.outcome == "unverified" and x.hypothesis.rule != PROPOSER]
    return Verification("unverified", doubts[0]) if doubts else Verification("equal")


def _at_real_size(search: Search, scaling: Scaling, written: Version, rules: Sequence[Rule]) -> Verification:
    scaling.release_budget()
    with contextlib.suppress(BudgetSpent, Unfinished, KeyboardInterrupt):
        if search.runner.budget:  # an interrupted search has none
            rescue(search, scaling, rules)
    try:
        if (measured := search.measurement) is None:
            size = scaling.rungs[-1].size
            raise Refused(f"{why_unfinished(written.trial)} At {size} it finishes, and no change was better there.")
        search.at_real_size = scaling.restore(search.judge, search.best, measured, search.kept[-1][0].rule.allowance)
    except Refused as refusal:
        search.kept, search.note = [], ""
        return Verification("unverified", str(refusal))
    return search.best.verification
