"""Each rule alone on its examples, judged as in a search. An example's name starts with its rule's.

python rules.py [EXAMPLE ...] [--diff] [--untimed]
"""

import argparse
import difflib
from pathlib import Path

from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.timing.ab_test import Goal
from tc_optimize.probes.verification.verdict import Verification
from tc_optimize.rewriters.registry import RULES
from tc_optimize.skill.search.judge import Judge
from tc_optimize.skill.search.scheduler import survey
from tc_optimize.skill.versions import Version

EXAMPLES = Path(__file__).parent.parent / "examples"
MOST_VARIANTS = 2


def rule_of(example):
    return max((x for x in RULES if example.stem.startswith(x.name)), key=lambda x: len(x.name), default=None)


def row(name, example, decision):
    """Of the table in docs/benchmarks.md."""
    cells = [""] * 5
    if x := decision.measurement:
        ratios = (f"{ratio.estimate:.1f}" for ratio in (x.staging, x.steady, x.memory, x.total))
        cells = [*ratios, f"{x.before.total:.0f} to {x.after.total:.0f}"]
    outcome = "kept" if decision.outcome == "kept" else f"{decision.outcome}: {decision.reason}"
    return f"| {name} | `{example.name}` | {' | '.join(cells)} | {outcome} |"


def measure(example, options):
    rule, original = rule_of(example), Candidate.read(example)
    with Runner.open([], 3000, allow_network=False) as runner:
        first = Version(original, observe(runner, original), Verification("equal"))
        judge = Judge(runner, first, Goal(), None)
        leads, obstacles = survey(first, [rule], judge.goal)
        for _, obstacle in obstacles:
            print(f"declined at line {obstacle.line}: {obstacle.reason}")
        for lead in leads[:MOST_VARIANTS]:
            candidate = lead.proposal.candidate
            if options.diff:
                texts = (version.source.decode().splitlines() for version in (original, candidate))
                print(f"share {lead.fraction:.2f}", *difflib.unified_diff(*texts, lineterm="", n=1), sep="\n")
            if options.untimed:
                verification, trial = judge.verify(candidate, first, rule.approximation)
                print(verification.verdict, verification.reason, *verification.approximations)
                for run in filter(None, (first.trial, trial)):
                    print({phase: round(seconds, 1) for phase, seconds in run.record.phases.items()})
                return
            decision = judge.decide(candidate, first, rule.approximation)
            print(row(f"`{rule.name}` {lead.proposal.variant}".strip(), example, decision), flush=True)
            if decision.outcome == "kept":
                return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", type=Path)
    parser.add_argument("--diff", action="store_true", help="show each change")
    parser.add_argument("--untimed", action="store_true", help="only verify the first proposal, as on a busy machine")
    arguments = parser.parse_args()
    for path in arguments.examples or filter(rule_of, sorted(EXAMPLES.rglob("*.py"))):
        measure(path, arguments)
