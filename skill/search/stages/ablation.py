"""For `--isolate`, times each kept change alone, and the last version without each of a rule's parts."""

import dataclasses

from ..state import Search


def measure_alone(search: Search) -> None:
    judge, attempts, best = search.judge, search.attempts, search.best.candidate
    alone = {ranked.key: ranked.proposal.candidate for ranked in search.scheduler.proposals(search.original)}
    positions = [index for index, attempt in enumerate(attempts) if attempt.outcome == "kept"]
    seen = []
    for index, ranked in zip(positions, (change.ranked for change in search.kept), strict=True):
        if ranked.key in alone:
            search.say(f"Measuring {ranked.rule.name} alone")
            isolated = judge.stopwatch.try_compare(
                search.original.candidate, judge.with_trees(alone[ranked.key]), search.goal
            )
            attempts[index] = dataclasses.replace(attempts[index], isolated=isolated)
        if ranked.rule.ablations and ranked.rule not in seen:
            for name, candidate in ranked.rule.ablations(best).items():
                search.say(f"Measuring {ranked.rule.name} without {name}")
                if measured := judge.stopwatch.try_compare(candidate, best, judge.goal):
                    attempts[index].parts[name] = measured
        seen.append(ranked.rule)
