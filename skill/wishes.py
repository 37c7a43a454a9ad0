"""What the search does for a tuning spec: adapts the rules, and judges pinned changes."""

from collections.abc import Sequence

from ..probes.allowances import Allowance
from ..probes.candidate import Candidate
from ..rewriters import saved_tree, xla_flags
from ..rewriters.rule import Rule
from .judge import Judge, Ruling, Version
from .spec_trees import trees_in
from .specs import Tuning


def adapted(rules: Sequence[Rule], tuning: Tuning) -> list[Rule]:
    """Without the forbidden rules, and with the flags and trees that the specs bring."""
    supplied = xla_flags.with_flags(tuning.flags), saved_tree.with_trees(saved_tree.RULE, trees_in(tuning.tree_files))
    own = {rule.name: rule for rule in supplied}
    return [own.get(rule.name, rule) for rule in rules if tuning.selects(rule.name)]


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
