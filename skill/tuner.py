"""The tuning specs of one command: what they ask of the search, what came of it, and saving its winners."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from ..probes.candidate import Candidate
from ..probes.harness.records import Record
from ..probes.machine import core_count
from ..probes.trials import Runner
from ..probes.verification import Verdict
from ..probes.xla_flags import on_gpu
from ..rewriters import tree_files
from . import environment, spec_writer
from .kept_runs import KeptRuns, Outdated, sources_of
from .search import Search
from .spec_file import Circumstances
from .spec_names import Step, is_trees
from .spec_trees import check_trees, trees_in
from .specs import TREES_RULE, Account, Decision, Tuning, link, load, located

StrPath = str | os.PathLike[str]
Found = TypeVar("Found")


def circumstances_of(*records: Record) -> Circumstances:
    """The first is of the script as written, and may not have finished. The last has."""
    device = records[-1].devices.partition(" x ")[2] or "cpu"
    return Circumstances(
        device=device,
        platform="cpu" if device == "cpu" else "gpu" if on_gpu(records[-1]) else "tpu",
        cores=core_count(),
        memory_gb=psutil.virtual_memory().total / 1e9,
        qubits=max(record.circuits.qubits for record in records),
        depth=max(record.circuits.depth for record in records),
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@functools.cache
def _installation() -> str:
    """Other code may find other changes, whatever its version number says."""
    code = [path.read_bytes() for path in sorted(Path(__file__).parent.parent.glob("*/**/*.py"))]
    return _digest(code, environment.describe(""))


class Tuner:
    """`options` are all else that decides what the search finds."""

    run: Circumstances  # known once the script is profiled
    size: tuple[int, int] | None

    def __init__(
        self,
        original: Candidate,
        given: StrPath | Sequence[StrPath],
        save_to: StrPath | None,
        only: Sequence[str],
        skip: Sequence[str],
        options: object,
    ) -> None:
        self.original, self.only, self.skip, self.options = original, only, skip, options
        self.specs = load(original.script, [given] if isinstance(given, str | os.PathLike) else given)
        check_trees(self.specs, original.script)
        self.save_to = None if save_to is None else located(Path(save_to))
        if self.save_to:
            spec_writer.check_target(self.save_to)
        self.kept_runs: KeptRuns | None = None

    def with_kept_runs(self, runner: Runner, search: Callable[[], Found], say: Callable[[str], None]) -> Found:
        """Runs a search, from the original's kept runs if there are any, and anew if they turn out not to hold."""
        if self.specs:
            say(f"Tuning specs: {', '.join(str(spec.path) for spec in self.specs)}")
        has_winners = any(entry.winners for spec in self.specs for entry in spec.entries)
        if runner.journal is None and (has_winners or self.save_to):
            kept = KeptRuns(
                _digest(self.original, runner.args, os.getcwd(), runner.interpreter, _installation()),
                self.original,
                runner.args,
            )
            if not has_winners:
                kept.forget()
            if self.save_to or kept.earlier:
                runner.journal = self.kept_runs = kept
        try:
            return search()
        except Outdated:
            say("The original's kept runs do not serve, so it runs anew")
            if self.kept_runs:
                self.kept_runs.forget()
            runner.journal = self.kept_runs = self.kept_runs if self.save_to else None
            return search()

    def tuning_for(self, written: Record, searched: Record) -> Tuning:
        self.run = circumstances_of(written, searched)
        # The size may come from a data file. A run that was stopped shows only how far it came.
        self.size = (self.run.qubits, self.run.depth) if written is searched else None
        tuning = link(self.specs, self.original.script, self.run, self.only, self.skip)
        return dataclasses.replace(
            tuning,
            is_unchanged=tuning.fingerprint == self._fingerprint(tuning, tuning.winners, searched),
            is_recalled=bool(self.kept_runs and self.kept_runs.recalled),
        )

    def _fingerprint(self, tuning: Tuning, winners: Sequence[Step], record: Record) -> str:
        """The same in every checkout of a project, on like machines."""
        sources = [source.splitlines() for source in sources_of(self.original, record)]
        standing = tuning.in_force("forbid", "pin", "order", "allow")
        decided = [(x.action, Path(x.name).name if is_trees(x.name) else x.name) for x in standing]
        trees = trees_in(dataclasses.replace(tuning, saved_trees=None).tree_files)
        run = self.run.device, self.run.cores, self.size
        return _digest(sources, self.options, decided, trees, list(winners), run, _installation())

    def account(self, search: Search, verdict: Verdict) -> Account:
        decisions = [dataclasses.replace(x, effect=_effect(x, search)) for x in search.tuning.decisions]
        # A search that came to nothing through no fault of the rules must not replace what an earlier one found.
        has_result = verdict == "equal" and (search.kept or not search.note)
        saved_to = str(self.save_to) if self.save_to and has_result else None
        files = [str(spec.path) for spec in self.specs]
        unsaved = bool(self.save_to) and not saved_to
        return Account(files, decisions, search.is_repeat, search.tuning.is_recalled, saved_to, unsaved, self.run)

    def save(self, search: Search, account: Account) -> None:
        """While the trials' folders still exist."""
        if self.save_to and account.saved_to:
            # Any other proposer's change is code, which a spec does not hold.
            rules = [rule.name for rule in search.rules]
            winners = [step for lead, _ in search.kept for step in lead.steps if step.rule in rules]
            fingerprint = (
                None if search.note else self._fingerprint(search.tuning, winners, search.original.trial.record)
            )
            # Of every size that was run, and without those that a spec brought in vain.
            used = {network: x for trees in search.judge.planter.needed.values() for network, x in trees.items()}
            trees = tree_files.dumps(used) if any(step.rule == TREES_RULE for step in winners) else None
            spec_writer.save(self.save_to, self.original.script, self.run, winners, fingerprint, trees)
        if self.save_to and self.kept_runs:
            self._keep_runs(self.kept_runs, search)

    def _keep_runs(self, kept: KeptRuns, search: Search) -> None:
        kept.remove_old_ones()
        if not search.kept or search.original.trial.folder.parent != kept.folder:
            return kept.forget()
        # Each as the sketch that rebuilding the next winner asks for.
        for parent in search.parents[1:]:
            kept.add(
                search.judge.verifier.job(parent.candidate, probes=[], lenient=True), search.runner.args, parent.trial
            )


def _effect(decision: Decision, search: Search) -> str:
    if decision.overruled_by:
        return "none"
    if decision.action in ("forbid", "allow"):
        return "left out" if decision.action == "forbid" else "left in"
    if decision.action != "saved":
        return "none of its trees was used" if _is_unused(decision.name, search) else _outcome(search, decision.covers)
    winners = {step.name: step.label for step in search.tuning.winners}
    return "; ".join(f"{label} {_winners_outcome(search, name)}" for name, label in winners.items()) or "none"


def _is_unused(name: str, search: Search) -> bool:
    """Whether it is a file of trees, and the script's networks were all given others."""
    planted = search.judge.planter.needed.values() if is_trees(name) else []
    return bool(planted) and all(trees_in([Path(name)]).items().isdisjoint(trees.items()) for trees in planted)


def _winners_outcome(search: Search, name: str) -> str:
    ban = search.tuning.ban_on(name)
    return f"forbidden by {ban.source}" if ban else _outcome(search, lambda step: step.name == name)


def _outcome(search: Search, covers: Callable[[Step], bool]) -> str:
    outcomes = [x.outcome for x in search.attempts if any(map(covers, search.steps.get(x.hypothesis, ())))]
    if "kept" in outcomes:
        return "kept" if search.kept else "kept, but no script was delivered"
    return outcomes[-1] if outcomes else "not tried"
