"""The judge of the built-in rules, with the further checks that an untrusted proposal needs."""

import ast
import copy
from collections import defaultdict

from ...probes.agreement import DOUBLE, SINGLE, Results, Sides, compare_outputs
from ...probes.allowances import Allowance
from ...probes.candidate import Candidate
from ...probes.harness.sites import LoopShape
from ...probes.pairing import LoopPairs
from ...probes.trials import Job, Trial
from ...probes.verification import DOUBLE_NOISE, OTHER_CLOCK_TICK, Verification
from ...rewriters.program import Program
from ..judge import Judge, Ruling, Version
from .inputs import named_numbers, overrides_of, perturbed, settings_of
from .screen import objection


def _conditions(loop: LoopShape) -> set[str]:
    return {ast.unparse(x.test) for x in ast.walk(loop.node) if isinstance(x, ast.If | ast.IfExp | ast.While)}


def _work(loop: LoopShape) -> set[str]:
    parts = loop.node.body if isinstance(loop.node, ast.For | ast.While) else [getattr(loop.node, "elt", loop.node)]
    return set(map(ast.unparse, parts))


def _lost_trips(best: Version, candidate: Candidate, trial: Trial) -> str:
    """An outer loop that does the same work less often. Once an iteration has converged, no result shows that."""
    loops = LoopPairs(best.candidate, best.trial.record, candidate)
    found = {facts.site: facts for facts in trial.record.loops}
    for facts in (facts for facts in loops.loops if facts.site in loops.pairs and facts.entries == 1):
        ours, theirs = loops.pairs[facts.site]
        other = found.get(theirs.site)
        # The trips of a loop with an exit of its own may depend on rounding.
        is_fixed = facts.working and ours.target and not ours.exits
        if is_fixed and other and other.entries == 1 and other.trips < facts.trips and _work(ours) <= _work(theirs):
            return f"it changes the problem: `{ours.header}` makes {other.trips} trips, and made {facts.trips}"
    return ""


class WaryJudge(Judge):
    def __init__(self, judge: Judge) -> None:
        """Shares the judge's runs of the original, but no timings: both sides need the same environment."""
        vars(self).update(vars(judge))
        self.shared = judge.stopwatch
        self.stopwatch = copy.copy(judge.stopwatch)
        self.stopwatch.timings = defaultdict(list)
        self.authors = Program(judge.original.candidate)
        self.overrides = overrides_of(judge.original.candidate.script, judge.original.trial.record.modules)
        self.elsewhere: dict[Candidate, list[Trial]] = {}  # of a perturbed version: its exact and its noisy run

    def fault_in_confinement(self, best: Version) -> str:
        """A script that runs otherwise without the user's environment gives a proposal nothing to agree with."""
        trial = self.verifier.observe(best.candidate, self.longest)
        if not trial.finished:
            return f"does not finish: {trial.record.message}"
        agreements = compare_outputs(Sides(Results(best.trial), None, Results(trial), SINGLE))
        faults = [LoopPairs(best.candidate, best.trial.record, best.candidate).fault(trial.record)]
        return next((f"runs differently: {x}" for x in faults + [x.fault for x in agreements] if x), "")

    def rule_on(self, candidate: Candidate, best: Version, allowance: Allowance | None = None) -> Ruling:
        is_double = best.trial.record.circuits.dtype == "complex128"
        reason = objection(self.authors, Program(best.candidate), Program(candidate), is_double)
        if reason := reason or self._unseen_branch(candidate, best):
            return Ruling("refused", reason)
        ruling = super().rule_on(candidate, best)
        if ruling.version is None:
            return ruling
        if reason := _lost_trips(best, candidate, ruling.version.trial):
            return Ruling("refused", reason)
        if (verification := self._on_other_inputs(ruling.version, best)).verdict != "equal":
            return Ruling(verification.verdict, verification.reason, ruling.measurement)
        self.shared.timings.update(self.stopwatch.timings)
        return ruling

    def verify(
        self, candidate: Candidate, best: Version, allowance: Allowance | None
    ) -> tuple[Verification, Trial | None]:
        return self.verifier.verify(candidate, suspicious=True)

    def _unseen_branch(self, candidate: Candidate, best: Version) -> str:
        loops = LoopPairs(best.candidate, best.trial.record, candidate)
        for ours, theirs in (loops.pairs[x.site] for x in loops.loops if x.cap and x.site in loops.pairs):
            for condition in _conditions(theirs) - _conditions(ours):
                return f"it adds the condition `{condition}` to a loop whose later trips cannot be checked"
        return ""

    def _job(self, candidate: Candidate, **settings: object) -> Job:
        return self.verifier.job(candidate, double=self.verifier.single, lenient=True, probes=[], **settings)

    def _on_other_inputs(self, version: Version, best: Version) -> Verification:
        """Both whole scripts with other values and seeds, which also reaches what no function's arguments do."""
        parent, program = Program(best.candidate), Program(version.candidate)
        keys = settings_of(self.authors, parent).keys() & named_numbers(program).keys()
        ours, theirs = (perturbed(side, keys, self.overrides) for side in (parent, program))
        if ours != best.candidate and ours not in self.elsewhere:
            shaken = self._job(ours, noise=DOUBLE_NOISE, clock_tick=OTHER_CLOCK_TICK)
            self.elsewhere[ours] = self.verifier.runner.run(self._job(ours), shaken)
        references = self.elsewhere.get(ours, [])
        if not references or not all(trial.finished for trial in references):
            lost = sorted(set(version.verification.unpaired) - set(best.verification.unpaired))
            reason = f"it cannot be tried on other inputs; keep the name and the arguments of {', '.join(lost)}"
            return Verification("unverified", reason) if lost else version.verification
        place = "with other values for the script's named numbers and seeds"
        (trial,) = self.verifier.runner.run(self._job(theirs))
        if not trial.finished:
            return Verification("unverified", f"{place}, the candidate does not finish: {trial.record.message}")
        sides = Sides(Results(references[0]), Results(references[1]), Results(trial), DOUBLE)
        for agreement in (agreement for agreement in compare_outputs(sides) if agreement.fault):
            return Verification("different", f"{place}, {agreement.fault}")
        return version.verification
