"""Each rule alone on its examples, judged as in a search. An example's name starts with its rule's.

python rules.py [EXAMPLE ...] [--diff] [--untimed]
"""

import argparse
import difflib
from pathlib import Path

from tc_optimize.probes.candidate import Candidate
from tc_optimize.probes.diagnosis import observe
from tc_optimize.probes.timing import Goal
from tc_optimize.probes.trials import Runner
from tc_optimize.probes.verification import Verification
from tc_optimize.rewriters.catalogue import RULES
from tc_optimize.skill.agenda import survey
from tc_optimize.skill.judge import Judge, Version

EXAMPLES = Path(__file__).parent.parent / "examples"
MOST_VARIANTS = 2


def rule_of(example):
    return max((x for x in RULES if example.stem.startswith(x.name)), key=lambda x: len(x.name), default=None)


def row(name, example, ruling):
    """Of the table in docs/benchmarks.md."""
    cells = [""] * 5
    if x := ruling.measurement:
        ratios = (f"{ratio.estimate:.1f}" for ratio in (x.staging, x.steady, x.memory, x.total))
        cells = [*ratios, f"{x.before.total:.0f} to {x.after.total:.0f}"]
    outcome = "kept" if ruling.outcome == "kept" else f"{ruling.outcome}: {ruling.reason}"
    return f"| {name} | `{example.name}` | {' | '.join(cells)} | {outcome} |"


def measure(example, options):
    rule, original = rule_of(example), Candidate.read(example)
    with Runner.open([], 3000, allow_network=False) as runner:
        first = Version(original, observe(runner, original), Verification("equal"))
        judge = Judge(runner, first, Goal(), None)
        judge.goal = Goal(with_imports=rule.saves_imports)
        leads, obstacles = survey(first, [rule], judge.goal)
        for _, obstacle in obstacles:
            print(f"declined at line {obstacle.line}: {obstacle.reason}")
        for lead in leads[:MOST_VARIANTS]:
            candidate = lead.proposal.candidate
            if options.diff:
                texts = (version.source.decode().splitlines() for version in (original, candidate))
                print(f"share {lead.share:.2f}", *difflib.unified_diff(*texts, lineterm="", n=1), sep="\n")
            if options.untimed:
                verification, trial = judge.verify(candidate, first, rule.allowance)
                print(verification.verdict, verification.reason, *verification.approximations)
                for run in filter(None, (first.trial, trial)):
                    print({phase: round(seconds, 1) for phase, seconds in run.record.phases.items()})
                return
            ruling = judge.rule_on(candidate, first, rule.allowance)
            print(row(f"`{rule.name}` {lead.proposal.variant}".strip(), example, ruling), flush=True)
            if ruling.outcome == "kept":
                return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", type=Path)
    parser.add_argument("--diff", action="store_true", help="show each change")
    parser.add_argument("--untimed", action="store_true", help="only verify the first proposal, as on a busy machine")
    arguments = parser.parse_args()
    for path in arguments.examples or filter(rule_of, sorted(EXAMPLES.glob("*.py"))):
        measure(path, arguments)
