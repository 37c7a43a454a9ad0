"""A change that has a price stays only if it is well ahead of the best version without it."""

import dataclasses

from .agenda import Agenda, hypothesis_of
from .results import Rival
from .scout import Chain, scouted
from .search import Search

# One run must be this much better than the last to be followed.
LEAST_GAIN = 1.1
# Runs get short where changes gain much, so a rival gets this many runs' time of the version that it starts from.
PATIENCE = 1.5


def challenge(search: Search) -> None:
    judge = search.judge
    # Nothing that a spec has pinned or saved is taken back.
    own = [(at, lead) for at, (lead, _) in enumerate(search.kept) if not search.tuning.pins(lead.steps)]
    priced = [(at, lead.rule) for at, lead in own if lead.rule.least_advantage and at >= search.replayed]
    if not priced:
        return
    at, rule = priced[0]
    search.say(f"Looking for the best version without {rule.name}")
    others = [other for other in search.agenda.rules if other is not rule]
    scouting = search.agenda_of([other for other in others if not other.is_tuning])
    chain = scouted(judge, search.parents[at], scouting, LEAST_GAIN, PATIENCE * search.parents[at].trial.seconds)
    candidate = judge.planted(chain[-1][1].proposal.candidate) if chain else search.parents[at].candidate
    if (measured := judge.stopwatch.try_compare(candidate, search.best.candidate, judge.goal)) is None:
        return
    changes = [hypothesis_of(lead, parent.candidate, judge.original.candidate) for parent, lead in chain]
    search.rival = Rival(rule.name, changes, measured)
    # The price is a folder of kernels, which a rival that carries some has paid too.
    is_paid = any(name.endswith(".py") for name in candidate.files) and measured.gain.is_gain
    if measured.gain.estimate < (rule.least_advantage or 1) and not is_paid:
        agenda = search.agenda_of(others)
        agenda.settled = {key: ending for key, ending in scouting.settled.items() if ending[0] == "reverted"}
        _go_back(search, at, chain, agenda, f"only {measured.gain} ahead of the best version without {rule.name}")


def _go_back(search: Search, at: int, chain: Chain, agenda: Agenda, reason: str) -> None:
    """Search again from before a kept change. If that ends well behind after all, the change stays."""
    search.say(f"  {reason}")
    attempts = search.attempts
    withdrawn = [index for index, attempt in enumerate(attempts) if attempt.outcome == "kept"][at:]
    before, count = (search.best, search.kept, search.parents, search.agenda), len(attempts)
    least = search.kept[at][0].rule.least_advantage or 1
    search.best, search.kept, search.parents = search.parents[at], search.kept[:at], search.parents[:at]
    search.agenda = agenda
    try:
        if chain:
            search.attempt_together(chain, "the changes of that version")
        search.climb()
    finally:
        pools = (search.judge.stopwatch.pool(version.candidate) for version in (search.best, before[0]))
        if search.judge.goal.ratio(next(pools), next(pools)).estimate >= least:
            search.best, search.kept, search.parents, search.agenda = before
            withdrawn, reason = list(range(count, len(attempts))), "well behind the version that was kept"
        for index in (index for index in withdrawn if attempts[index].outcome == "kept"):
            attempts[index] = dataclasses.replace(attempts[index], outcome="reverted", reason=reason)
