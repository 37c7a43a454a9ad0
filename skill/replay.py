"""Rebuilds the winners that a tuning spec has saved, and judges them first."""

from collections.abc import Sequence

from .agenda import Agenda, bundle
from .judge import Judge, Version
from .kept_runs import Outdated
from .scout import Chain
from .search import Search
from .spec_names import Step


def replay_winners(search: Search) -> None:
    """All in one attempt. If that fails, the climb tries them one by one."""
    steps, tuning = _winners_to_replay(search.agenda, search.original), search.tuning
    if chain := _chain_of_winners(search.judge, search.agenda, steps):
        with search.counting_imports(all(lead.rule.saves_imports for _, lead in chain)):
            search.attempt_together(chain, "all saved winners")
        search.replayed = len(search.kept)
    if tuning.is_recalled and not search.kept:
        raise Outdated
    search.is_repeat = tuning.is_unchanged and sum(len(lead.steps) for lead, _ in search.kept) == len(steps)


def _winners_to_replay(agenda: Agenda, original: Version) -> list[Step]:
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


def _chain_of_winners(judge: Judge, agenda: Agenda, winners: Sequence[Step]) -> Chain:
    """Those that still apply, each on top of the one before, with its parent. Nothing is verified here."""
    chain: Chain = []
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
