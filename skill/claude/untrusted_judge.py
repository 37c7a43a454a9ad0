"""The judge of the built-in rules, with the further checks that an untrusted proposal needs."""

import ast
import copy
from collections import defaultdict

from ...probes.approximations import Approximation
from ...probes.harness.source_spans import LoopShape
from ...probes.project.candidate import Candidate
from ...probes.running.trial import Job, Trial
from ...probes.verification.compare_outputs import SINGLE, Results, Sides, compare_outputs
from ...probes.verification.match_loops import LoopPairs
from ...probes.verification.verdict import Refusal, Verification
from ...rewriters.analysis.program import Program
from ..search.judge import Decision, Judge
from ..versions import Version
from .named_constants import named_numbers, overrides_of, perturbed, settings_of
from .source_checks import objection


def _conditions(loop: LoopShape) -> set[str]:
    return {ast.unparse(x.test) for x in ast.walk(loop.node) if isinstance(x, ast.If | ast.IfExp | ast.While)}


def _work(loop: LoopShape) -> set[str]:
    parts = loop.node.body if isinstance(loop.node, ast.For | ast.While) else [getattr(loop.node, "elt", loop.node)]
    return set(map(ast.unparse, parts))


def _lost_iterations(best: Version, candidate: Candidate, trial: Trial) -> str:
    """Object to an outer loop that does the same work less often. After convergence, no result would show that."""
    loops = LoopPairs(best.candidate, best.trial.record, candidate)
    found = {facts.site: facts for facts in trial.record.loops}
    for facts in (facts for facts in loops.loops if facts.site in loops.pairs and facts.entries == 1):
        ours, theirs = loops.pairs[facts.site]
        other = found.get(theirs.site)
        # The iterations of a loop with an exit of its own may depend on rounding.
        is_fixed = facts.working and ours.target and not ours.exits
        if (
            is_fixed
            and other
            and other.entries == 1
            and other.iterations < facts.iterations
            and _work(ours) <= _work(theirs)
        ):
            counts = f"{other.iterations} iterations, and made {facts.iterations}"
            return f"it changes the problem: `{ours.header}` makes {counts}"
    return ""


class UntrustedJudge(Judge):
    def __init__(self, judge: Judge) -> None:
        """Share the judge's runs of the original, but no timings: both sides need the same environment."""
        vars(self).update(vars(judge))
        self.shared = judge.stopwatch
        self.stopwatch = copy.copy(judge.stopwatch)
        self.stopwatch.timings = defaultdict(list)
        self.authors = Program(judge.original.candidate)
        self.overrides = overrides_of(judge.original.candidate.script, judge.original.trial.record.modules)

    def fault_in_confinement(self, best: Version) -> str:
        """Say how the script runs otherwise without the user's environment, in which case no proposal could agree."""
        trial = self.verifier.observe(best.candidate, self.longest)
        if not trial.finished:
            return f"does not finish: {trial.record.message}"
        agreements = compare_outputs(Sides(Results(best.trial), None, Results(trial), SINGLE))
        faults = [LoopPairs(best.candidate, best.trial.record, best.candidate).fault(trial.record)]
        return next((f"runs differently: {x}" for x in faults + [x.fault for x in agreements] if x), "")

    def decide(self, candidate: Candidate, best: Version, approximation: Approximation | None = None) -> Decision:
        is_double = best.trial.record.circuits.dtype == "complex128"
        reason = objection(self.authors, Program(best.candidate), Program(candidate), is_double)
        if reason := reason or self._unseen_branch(candidate, best):
            return Decision("refused", reason)
        decision = super().decide(candidate, best)
        if decision.version is None:
            return decision
        if reason := _lost_iterations(best, candidate, decision.version.trial):
            return Decision("refused", reason)
        if (verification := self._on_other_inputs(decision.version, best)).verdict != "equal":
            return Decision(verification.verdict, verification.reason, decision.measurement)
        self.shared.timings.update(self.stopwatch.timings)
        return decision

    def verify(
        self, candidate: Candidate, best: Version, approximation: Approximation | None
    ) -> tuple[Verification, Trial | None]:
        return self.verifier.verify(candidate, suspicious=True)

    def _unseen_branch(self, candidate: Candidate, best: Version) -> str:
        loops = LoopPairs(best.candidate, best.trial.record, candidate)
        for ours, theirs in (loops.pairs[x.site] for x in loops.loops if x.cap and x.site in loops.pairs):
            for condition in _conditions(theirs) - _conditions(ours):
                return f"it adds the condition `{condition}` to a loop whose later iterations cannot be checked"
        return ""

    def _job(self, candidate: Candidate, **settings: object) -> Job:
        return self.verifier.job(candidate, double=self.verifier.single, lenient=True, replays=[], **settings)

    def _on_other_inputs(self, version: Version, best: Version) -> Verification:
        """Compare both whole scripts with other values and seeds, which reaches what no function's arguments do."""
        parent, program = Program(best.candidate), Program(version.candidate)
        keys = settings_of(self.authors, parent).keys() & named_numbers(program).keys()
        ours, theirs = (perturbed(side, keys, self.overrides) for side in (parent, program))
        references, job = self.verifier.references, self._job(ours)
        (exact,) = references.run([job]) if ours != best.candidate else [None]
        if exact is None or not exact.finished:
            lost = sorted(set(version.verification.unpaired) - set(best.verification.unpaired))
            reason = f"it cannot be tried on other inputs; keep the name and the arguments of {', '.join(lost)}"
            return Verification("unverified", reason) if lost else version.verification
        place = "with other values for the script's named numbers and seeds"
        (trial,) = self.verifier.runner.run(self._job(theirs))
        if not trial.finished:
            return Verification("unverified", f"{place}, the candidate does not finish: {trial.record.message}")
        try:
            references.compare(job, exact, trial).require_agreement(f"{place}, ")
        except Refusal as refusal:
            return refusal.verification
        return version.verification
