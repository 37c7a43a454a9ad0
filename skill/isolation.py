"""`--isolate`: each kept change alone against the original, and the last version without each of a rule's parts."""

import dataclasses

from .search import Search


def measure_alone(search: Search) -> None:
    judge, attempts, best = search.judge, search.attempts, search.best.candidate
    alone = {lead.key: lead.proposal.candidate for lead in search.agenda.leads(search.original)}
    positions = [index for index, attempt in enumerate(attempts) if attempt.outcome == "kept"]
    seen = []
    for index, (lead, _) in zip(positions, search.kept, strict=True):
        if lead.key in alone:
            search.say(f"Measuring {lead.rule.name} alone")
            isolated = judge.stopwatch.try_compare(
                search.original.candidate, judge.planted(alone[lead.key]), search.goal
            )
            attempts[index] = dataclasses.replace(attempts[index], isolated=isolated)
        if lead.rule.ablations and lead.rule not in seen:
            for name, candidate in lead.rule.ablations(best).items():
                search.say(f"Measuring {lead.rule.name} without {name}")
                if measured := judge.stopwatch.try_compare(candidate, best, judge.goal):
                    attempts[index].parts[name] = measured
        seen.append(lead.rule)
