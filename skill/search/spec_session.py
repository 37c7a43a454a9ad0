"""The tuning specs of one command: what they ask of the search, what came of it, and saving its winners."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from ...probes.harness.host_memory import total_bytes
from ...probes.harness.protocol import Record
from ...probes.project.candidate import Candidate
from ...probes.running.machine import core_count
from ...probes.running.runner import Runner
from ...probes.running.trial_cache import TrialCache, sources_of
from ...probes.verification.verdict import Verdict
from ...probes.xla.flags import on_gpu
from ...rewriters.rules.contraction import _tree_file
from ..options import Options
from ..output import machine_info
from ..specs import writer
from ..specs.file_format import Circumstances
from ..specs.names import SpecStep, is_trees, trees_in
from ..specs.resolve import TREES_RULE, SpecDecision, SpecReport, Tuning, check_trees, link, load, located
from .stages.saved_winners import Outdated
from .state import Search

Found = TypeVar("Found")


def circumstances_of(*records: Record) -> Circumstances:
    """Describe a run. The first record is of the script as written, and only the last must have finished."""
    device = records[-1].devices.partition(" x ")[2] or "cpu"
    return Circumstances(
        device=device,
        platform="cpu" if device == "cpu" else "gpu" if on_gpu(records[-1]) else "tpu",
        cores=core_count(),
        memory_gb=total_bytes() / 1e9,
        qubits=max(record.circuits.qubits for record in records),
        depth=max(record.circuits.depth for record in records),
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@functools.cache
def _installation() -> str:
    """Digest the tool's own code, since other code may find other changes, whatever its version number says."""
    code = [path.read_bytes() for path in sorted(Path(__file__).parents[2].glob("*/**/*.py"))]
    return _digest(code, machine_info.describe(""))


class SpecSession:
    run: Circumstances  # known once the script is profiled
    size: tuple[int, int] | None

    def __init__(self, original: Candidate, options: Options) -> None:
        self.original, self.options, given = original, options, options.spec
        self.specs = load(original.script, [given] if isinstance(given, str | os.PathLike) else given)
        check_trees(self.specs, original.script)
        self.save_to = None if options.save_spec is None else located(Path(options.save_spec))
        if self.save_to:
            writer.check_target(self.save_to)
        self.cache: TrialCache | None = None

    def with_cached_trials(self, runner: Runner, search: Callable[[], Found], say: Callable[[str], None]) -> Found:
        """Run a search from the original's cached trials, and anew if the saved winners do not agree with those."""
        if self.specs:
            say(f"Tuning specs: {', '.join(str(spec.path) for spec in self.specs)}")
        has_winners = any(entry.winners for spec in self.specs for entry in spec.entries)
        if runner.cache is None and (has_winners or self.save_to):
            key = _digest(self.original, runner.args, os.getcwd(), runner.interpreter, _installation())
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tc-optimize", "kept", key)
            cache = TrialCache(folder, admits=lambda job: (job.candidate, job.args) == (self.original, runner.args))
            if not has_winners:
                cache.forget()
            if self.save_to or cache.earlier:
                runner.cache = self.cache = cache
        try:
            return search()
        except Outdated:
            say("The stored runs of the original are out of date, so it runs again")
            if self.cache:
                self.cache.forget()
            runner.cache = self.cache = self.cache if self.save_to else None
            return search()

    def tuning_for(self, written: Record, searched: Record) -> Tuning:
        self.run = circumstances_of(written, searched)
        # The size may come from a data file. A run that was stopped shows only how far it came.
        self.size = (self.run.qubits, self.run.depth) if written is searched else None
        tuning = link(self.specs, self.original.script, self.run, self.options.only, self.options.skip)
        return dataclasses.replace(
            tuning,
            is_unchanged=tuning.fingerprint == self._fingerprint(tuning, tuning.winners, searched),
            is_recalled=bool(self.cache and self.cache.recalled),
        )

    def _fingerprint(self, tuning: Tuning, winners: Sequence[SpecStep], record: Record) -> str:
        """Digest all that decides a search, alike in every checkout of a project on like machines."""
        sources = [source.splitlines() for source in sources_of(self.original, record)]
        standing = tuning.in_force("forbid", "pin", "order", "allow")
        decided = [(x.action, Path(x.name).name if is_trees(x.name) else x.name) for x in standing]
        trees = trees_in(dataclasses.replace(tuning, saved_trees=None).tree_files)
        run = self.run.device, self.run.cores, self.size
        options = self.options
        asked = list(options.args), options.objective, options.calls, options.max_memory, sorted(options.allow)
        return _digest(sources, asked, decided, trees, list(winners), run, _installation())

    def report(self, search: Search, verdict: Verdict) -> SpecReport:
        decisions = [dataclasses.replace(x, effect=_effect(x, search)) for x in search.tuning.decisions]
        # A search that came to nothing through no fault of the rules must not replace what an earlier one found.
        has_result = verdict == "equal" and (search.kept or not search.note)
        saved_to = str(self.save_to) if self.save_to and has_result else None
        files = [str(spec.path) for spec in self.specs]
        unsaved = bool(self.save_to) and not saved_to
        return SpecReport(
            files,
            decisions,
            search.is_repeat,
            search.tuning.is_recalled,
            saved_to,
            unsaved,
            self.run,
            search.tuning.removed,
        )

    def save(self, search: Search, report: SpecReport) -> None:
        """Save the winners. Call it while the trials' folders still exist."""
        if self.save_to and report.saved_to:
            # Any other proposer's change is code, which a spec does not hold.
            rules = [rule.name for rule in search.rules]
            winners = [step for change in search.kept for step in change.ranked.steps if step.rule in rules]
            fingerprint = (
                None if search.note else self._fingerprint(search.tuning, winners, search.original.trial.record)
            )
            # Of every size that was run, and without those that a spec brought in vain.
            used = {network: x for trees in search.judge.trees.needed.values() for network, x in trees.items()}
            trees = _tree_file.dumps(used) if any(step.rule == TREES_RULE for step in winners) else None
            writer.save(self.save_to, self.original.script, self.run, winners, fingerprint, trees)
        if self.save_to and self.cache:
            self._cache_parents(self.cache, search)

    def _cache_parents(self, cache: TrialCache, search: Search) -> None:
        """Store the version before each winner, as the unverified run that rebuilding that winner asks for."""
        cache.remove_old_neighbours()
        if not search.kept or search.original.trial.folder.parent != cache.folder:
            return cache.forget()
        for change in search.kept[1:]:
            job = search.judge.verifier.job(change.parent.candidate, replays=[], lenient=True)
            cache.keep(dataclasses.replace(job, args=search.runner.args), change.parent.trial)


def _effect(decision: SpecDecision, search: Search) -> str:
    if decision.overruled_by:
        return "none"
    if decision.action in ("forbid", "allow"):
        return "left out" if decision.action == "forbid" else "left in"
    if decision.action != "saved":
        return "none of its trees was used" if _is_unused(decision.name, search) else _outcome(search, decision.covers)
    winners = {step.name: step.label for step in search.tuning.winners}
    return "; ".join(f"{label} {_winners_outcome(search, name)}" for name, label in winners.items()) or "none"


def _is_unused(name: str, search: Search) -> bool:
    """Tell whether it is a file of trees, and the script's networks were all given others."""
    attached = search.judge.trees.needed.values() if is_trees(name) else []
    return bool(attached) and all(trees_in([Path(name)]).items().isdisjoint(trees.items()) for trees in attached)


def _winners_outcome(search: Search, name: str) -> str:
    forbidden = search.tuning.forbidden_by(name)
    return f"forbidden by {forbidden.source}" if forbidden else _outcome(search, lambda step: step.name == name)


def _outcome(search: Search, covers: Callable[[SpecStep], bool]) -> str:
    outcomes = [x.outcome for x in search.attempts if any(map(covers, search.steps.get(x.hypothesis, ())))]
    if "kept" in outcomes:
        return "kept" if search.kept else "kept, but no script was delivered"
    return outcomes[-1] if outcomes else "not tried"
