"""`optimize`, `profile` and `compare`, for Python and for the command line."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from ..probes.approximations import Approximation
from ..probes.errors import BudgetSpent, UsageError
from ..probes.profiling.profile import diagnose, hot_calls, observe, observe_by_shortcut, why_unfinished
from ..probes.project.candidate import Candidate
from ..probes.running.budget import Budget
from ..probes.running.runner import Runner
from ..probes.timing.ab_test import Goal, Objective, Stopwatch, Unfinished
from ..probes.verification.verdict import Verification
from ..probes.verification.verifier import Verifier
from ..rewriters.registry import RULES, chosen_rules
from ..rewriters.rule import Rule
from ..rewriters.rules.contraction import _tree_file
from ..rewriters.runtime.trees.file_format import LARGEST_FILE_BYTES
from . import DEFAULT_BUDGET, PYTEST
from .claude_settings import PROPOSER, Settings
from .downscaling.downscale import SCALABLE_DEADLINE_FRACTION, Downscaling
from .downscaling.full_size_retry import finish_at_real_size
from .options import Options, StrPath
from .output import first_screen, machine_info
from .output.report import Report
from .output.write_files import Outputs, PatchOutputs
from .output.xla_findings import examine
from .results import Advice, Comparison, Optimization, ProfileResult, XlaFindings
from .search.judge import Judge
from .search.pipeline import run_loop
from .search.scheduler import LEAST_FRACTION, hypothesis_of, survey
from .search.spec_session import SpecSession
from .search.state import Search
from .versions import Version

Progress = Callable[[str], None]


def _silent(_: str) -> None:
    pass


def read_script(path: Path) -> Candidate:
    """Read a script whose saved trees will be read too, and refuse those at once if they are too large."""
    script, trees = Candidate.read(path), path.with_name(_tree_file.name_for(path))
    if trees.is_file() and trees.stat().st_size > LARGEST_FILE_BYTES:
        raise UsageError(f"{trees} is larger than the limit of {LARGEST_FILE_BYTES:,} bytes. Rename or delete it.")
    return script


def _observed(runner: Runner, script: Candidate, say: Progress, deadline_fraction: float | None = None) -> Version:
    say(f"Profiling {script.script.name}")
    return Version(script, observe(runner, script, deadline_fraction), Verification("equal"))


def _by_shortcut(runner: Runner, written: Version, say: Progress) -> Version:
    """If the original never got going, take its results from a run that leaves out what it got stuck in."""
    if written.trial.record.ending != "deadline":
        return written
    say(f"Looking for another way to the results: the script was still {written.trial.record.message}")
    trial = observe_by_shortcut(runner, written.candidate, written.trial)
    return Version(written.candidate, trial, written.verification, stuck=written.trial) if trial else written


def _advice(version: Version, rules: Sequence[Rule], goal: Goal, budget: Budget | None = None) -> list[Advice]:
    obstacles = survey(version, rules, goal, budget)[1]
    place = version.candidate.place
    return list(
        dict.fromkeys(Advice(rule.name, x.line, x.reason, x.file, place(x.file, x.line)) for rule, x in obstacles)
    )


def profile(
    script: StrPath,
    args: Sequence[str] = (),
    *,
    module: bool = False,
    budget: float = DEFAULT_BUDGET,
    max_memory: int | None = None,
    allow_network: bool = False,
    ray: str | None = None,
    python: StrPath | None = None,
    progress: Progress = _silent,
) -> ProfileResult:
    """Run a script, and say where its time and memory go. Nothing is written."""
    options = Options(
        args=args,
        module=module,
        tests=module and script == PYTEST,
        budget=budget,
        max_memory=max_memory,
        allow_network=allow_network,
        ray=ray,
        python=python,
    )
    script = options.path_of(script) if module else script
    original = read_script(Path(script))
    with options.runner(progress) as runner:
        version = _observed(runner, original, progress, 1.0)
        findings = examine(runner, version, version, None, progress)
    proposals = [ranked for ranked in survey(version, RULES, Goal())[0] if ranked.fraction >= LEAST_FRACTION]
    hypotheses = [hypothesis_of(ranked, original, original) for ranked in proposals]
    advice = _advice(version, RULES, Goal())
    return ProfileResult(str(script), diagnose(version.trial, max_memory), hypotheses, advice, findings)


def compare(
    original: StrPath,
    candidate: StrPath,
    args: Sequence[str] = (),
    *,
    module: bool = False,
    timing: bool = True,
    budget: float = DEFAULT_BUDGET,
    calls: int | None = None,
    allow_network: bool = False,
    ray: str | None = None,
    python: StrPath | None = None,
    progress: Progress = _silent,
) -> Comparison:
    """Say whether two scripts give the same results and, if so, which is faster. Nothing is written."""
    options = Options(
        args=args, module=module, budget=budget, calls=calls, allow_network=allow_network, ray=ray, python=python
    )
    ours, theirs = (Candidate.read(options.path_of(x)) for x in (original, candidate))
    verification = Verification("unverified", "The budget ended before the verdict. Raise --budget.")
    with options.runner(progress) as runner:
        first = _observed(runner, ours, progress).trial
        if not first.finished:
            return Comparison.of(Verification("unverified", why_unfinished(first)), None)
        verifier = Verifier(runner, ours, first)
        try:
            progress("Comparing results")
            verification, _ = verifier.verify_whole(theirs)
            if not timing or verification.verdict != "equal":
                return Comparison.of(verification, None)
            progress("Timing both in turn")
            stopwatch = Stopwatch(runner, verifier.caps_for, math.inf)
            stopwatch.extend(*verification.extension)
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
    module: bool = False,
    budget: float = DEFAULT_BUDGET,
    objective: Objective = "total",
    calls: int | None = None,
    max_memory: int | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    allow: Sequence[Approximation] = (),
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
    options = Options(
        args=args,
        module=module,
        tests=module and script == PYTEST,
        budget=budget,
        objective=objective,
        calls=calls,
        max_memory=max_memory,
        only=only,
        skip=skip,
        allow=allow,
        spec=spec,
        save_spec=save_spec,
        isolate=isolate,
        allow_network=allow_network,
        ray=ray,
        python=python,
    )
    rules = chosen_rules(only, skip)
    depth = options.packages_around(script)
    script = options.path_of(script) if module else script
    original = read_script(Path(script))
    if options.tests and claude:
        raise UsageError("--claude edits only the script, and with -m pytest there is none. Leave it out.")
    place = Path(script), force, html, options.interpreter
    outputs = PatchOutputs(*place) if options.tests else Outputs(*place, depth)
    outputs.check()
    specs = SpecSession(original, options)
    proposer = None
    if settings := Settings.of(claude, claude_model, claude_rounds, claude_tokens):
        from .claude.proposer import Claude

        proposer = Claude(settings, progress, is_last=not (allow or isolate))
    with options.runner(progress) as runner:
        downscaling = Downscaling(runner, original, progress)

        def searched() -> tuple[Version, Search]:
            written = _observed(runner, original, progress, SCALABLE_DEADLINE_FRACTION if downscaling.ladders else None)
            written = _by_shortcut(runner, written, progress)
            ending = written.trial.record.ending
            smaller = downscaling.shrink() if ending in ("deadline", "memory") else None
            first = smaller.version if smaller else written
            goal = Goal("memory" if ending == "memory" else objective, calls, hot_calls(first.trial.record))
            tuning = specs.tuning_for(written.trial.record, first.trial.record)
            if proposer and not written.trial.finished:
                proposer.decline("the script does not finish as written. Run it at a smaller size, or raise --budget")
            with runner.budget.held_back(downscaling.reserved_seconds if smaller else 0.0):
                judge = Judge(smaller.runner if smaller else runner, first, goal, max_memory)
                search = Search(judge, rules, goal, progress, tuning)
                if first.trial.finished:
                    run_loop(search, isolate, allow, proposer)
            return written, search

        written, search = specs.with_cached_trials(runner, searched, progress)
        first, goal, rules = search.original, search.goal, search.rules
        if first is written:
            verification = _final_verification(search, downscaling.failures)
        else:
            verification = finish_at_real_size(search, downscaling, written)
        delivered = search.delivered if search.kept else None
        comparison = Comparison.of(verification, search.measurement, search.note)
        why = "nothing has changed since the saved search" if search.is_repeat else "the search ran at a smaller size"
        findings = XlaFindings(skipped={"all": why})
        if first is written and not search.is_repeat:
            findings = examine(runner, first, search.best, search.judge.stopwatch, progress)
        copies = delivered.copies.values() if delivered and not options.tests else ()
        result = Optimization(
            **vars(dataclasses.replace(comparison, projected=comparison.projected or first is not written)),
            script=str(script),
            optimized=str(outputs.optimized) if delivered else None,
            report=str(outputs.report),
            html=str(outputs.page) if html else None,
            objective=goal.objective,
            confirmed=bool(delivered and search.confirmation and first is written),
            search_seconds=runner.budget.elapsed,
            profile=diagnose(written.stuck or written.trial, max_memory),
            attempts=search.attempts,
            advice=_advice(first, rules, goal, runner.budget),
            environment=machine_info.describe(first.trial.record.devices) | runner.circumstances,
            rival=search.alternative,
            claude=proposer.consultation if proposer else None,
            xla=findings,
            size=search.best.trial.record.size if delivered else None,
            remaining=diagnose(search.best.trial, max_memory) if delivered else None,
            sizes=downscaling.checks if delivered else [],
            specs=specs.report(search, verification.verdict),
            copies=[str(Path(script).parent / name) for name in copies],
            command=first_screen.command_for(outputs.optimized, depth, args) if delivered else "",
            instructions=first_screen.instructions_for(outputs.optimized, Path(script), delivered, depth)
            if delivered
            else "",
        )
        report = Report(
            result, original, delivered, not delivered and outputs.optimized.exists(), search.best.candidate
        )
        outputs.write(report.markdown(), delivered, report.html() if html else "", first.trial.record.modules)
        specs.save(search, result.specs)
    return result


def _final_verification(search: Search, failed_sizes: list[str]) -> Verification:
    if not search.original.trial.finished:
        return Verification("unverified", " ".join([why_unfinished(search.original.trial), *failed_sizes]))
    if search.kept:
        return search.best.verification
    doubts = [x.reason for x in search.attempts if x.outcome == "unverified" and x.hypothesis.rule != PROPOSER]
    return Verification("unverified", doubts[0]) if doubts else Verification("equal")
