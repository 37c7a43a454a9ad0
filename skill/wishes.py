"""What the search does for a tuning spec: adapts the rules, rebuilds saved winners, and judges pinned changes."""

from collections.abc import Sequence

from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..rewriters import saved_tree, xla_flags
from ..rewriters.rule import Rule
from .agenda import Agenda, Lead, bundle
from .judge import Judge, Ruling, Version
from .spec_names import Step
from .spec_trees import trees_in
from .specs import Tuning


def adapted(rules: Sequence[Rule], tuning: Tuning) -> list[Rule]:
    """Without the forbidden rules, and with the flags and trees that the specs bring."""
    supplied = xla_flags.with_flags(tuning.flags), saved_tree.with_trees(saved_tree.RULE, trees_in(tuning.tree_files))
    own = {rule.name: rule for rule in supplied}
    return [own.get(rule.name, rule) for rule in rules if tuning.selects(rule.name)]


def winners_to_replay(agenda: Agenda, original: Version) -> list[Step]:
    """The saved winners that are tried first, in one go."""
    tuning, rules = agenda.tuning, {rule.name: rule for rule in agenda.rules}
    winners = [step for step in tuning.winners if step.rule in rules]
    if tuning.is_unchanged or not winners:
        return winners
    # They could stand in the way of a newer pin or order, if that has a place in this script.
    newer = [wish for wish in tuning.wishes if not any(map(wish.covers, winners))]
    if any(wish.covers(lead.steps[0]) for wish in newer for lead in agenda.leads(original)):
        return []
    # Whether shorter imports are worth their kernel depends on what time is left now.
    return [step for step in winners if not rules[step.rule].saves_imports]


def chain_of_winners(judge: Judge, agenda: Agenda, winners: Sequence[Step]) -> list[tuple[Version, Lead]]:
    """Those that still apply, each on top of the one before, with its parent. Nothing is verified here."""
    chain: list[tuple[Version, Lead]] = []
    enablers = {rule.name: rule.enablers for rule in agenda.rules}
    version = judge.original
    for step in winners:
        if chain and chain[-1][0] is version:
            last = chain[-1][1]
            second = last.rule.name in enablers[step.rule] and not last.bundled and agenda.find(version, step)
            if second and (both := bundle(last, second)):
                chain[-1] = version, both
                continue
            # A rule needs the profile of the very version that it changes.
            sketch = judge.sketch(last.proposal.candidate, judge.original)
            if sketch.trial.record.phases and sketch.trial.record.ending in ("finished", "deadline"):
                version = sketch
            else:
                chain.pop()
        if lead := agenda.find(version, step):
            chain.append((version, lead))
    return chain


def rule_on_pinned(judge: Judge, candidate: Candidate, best: Version, allowance: Allowance | None) -> Ruling:
    """A pinned change need not gain. It must keep the results, and must not be measurably worse."""
    candidate = judge.planted(candidate)
    ruling = judge.rule_on(candidate, best, allowance)
    measured = ruling.measurement
    if ruling.outcome != "reverted" or measured is None or measured.gain.is_loss:
        return ruling
    verification, trial = judge.verify(candidate, best, allowance)
    if verification.verdict != "equal":
        return Ruling(verification.verdict, verification.reason, measured)
    version = Version(candidate, trial, verification) if trial else None
    return Ruling("kept", f"pinned, with {ruling.reason}", measured, version)
