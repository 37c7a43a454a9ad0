"""Decides whether a candidate gives the same results as the original. See docs/verification.md."""

import dataclasses
import math
from typing import Any

from ..errors import BudgetSpent
from ..harness.protocol import Cap
from ..project.candidate import Candidate
from ..running.runner import Runner
from ..running.trial import Job, Trial
from .compare_functions import ERROR_FACTOR, accuracy_fault, compare_functions, is_as_accurate
from .compare_outputs import DOUBLE, SINGLE, Agreement, Results, Sides, compare_outputs, largest_error
from .hard_coded import COARSE_NOISE, REVEALING_NOISE, require_computed
from .late_iterations import check_late_calls
from .references import LARGEST_GAP, Outputs, References, changed, summaries
from .short_runs import FEW_ITERATIONS, ShortRuns
from .verdict import Coverage, Extent, Refusal, Verification, refuse_if

# Even where lower precision is allowed, a result keeps two digits.
LARGEST_ERROR = 1e-2
# A larger relative difference is more than plain rounding, so a mistake could hide in it.
AMPLIFIED_ABOVE = 1e-8
# A larger one shows in the digits that people print.
VISIBLE_ABOVE = 1e-3
# The fraction of the budget that each script may run for beyond its caps.
LATE_FRACTION = 0.1
# A candidate that cannot get to its end in that time gets half of it, or these seconds if they are more.
LATE_SECONDS = 15.0
# A script in single precision takes about this many times as long in double.
WIDENED_SLOWDOWN = 2


class Verifier:
    """`first` is the original's observed run, in its own precision. With `lowered`, candidates may use a lower one."""

    def __init__(self, runner: Runner, original: Candidate, first: Trial, lowered: bool = False) -> None:
        self.runner = runner
        self.original = original
        self.first = first
        self.lowered = lowered
        self.single = first.record.circuits.single_precision or lowered
        self.references = References(runner, original, first, widen=self.single)

    def caps_for(self, candidate: Candidate) -> list[Cap]:
        return self.references.caps_for(candidate)

    def doubt(self, candidate: Candidate) -> str:
        """Say why no run of the candidate could verify it."""
        return self.references.loops_of(candidate).doubt()

    def job(self, candidate: Candidate, **settings: Any) -> Job:
        return self.references.job(candidate, **settings)

    def observe(self, candidate: Candidate, seconds: float) -> Trial:
        """Make one observed run, which verifies nothing."""
        return self.runner.run(dataclasses.replace(self.job(candidate, replays=[], lenient=True), seconds=seconds))[0]

    def verify(self, candidate: Candidate, suspicious: bool = False) -> tuple[Verification, Trial | None]:
        """Return the verdict on the capped runs, and the candidate's observed run. `verify_rest` completes it.

        A `suspicious` candidate did not come from a rule, and may have its answers written in.
        """
        if doubt := self.doubt(candidate):
            return Verification("unverified", doubt), None
        references = self.references
        exact = references.double(self.original)
        ours, theirs = [changed(exact, noise=DOUBLE.noise)], [self.job(candidate)]
        if self.single:
            ours.append(exact)
            theirs.append(references.double(candidate))
        perturbed = [references.double(candidate, noise=REVEALING_NOISE, replays=[])] if suspicious else []
        trials = references.run(ours, *theirs, *perturbed)
        noisy, reference, own, double = trials[:4] if self.single else (trials[0], self.first, trials[1], trials[1])
        try:
            refuse_if("different", references.loops_of(candidate).fault(own.record))
            self._require_finished(own, double, [noisy, reference])
            outputs = references.compare(exact, reference, double, noisy=noisy)
            return self._judge(candidate, own, outputs, trials[-1] if suspicious else None), own
        except Refusal as refusal:
            return refusal.verification, own

    def _require_finished(self, own: Trial, double: Trial, references: list[Trial]) -> None:
        if own.record.ending in ("failed", "input", "refused"):
            if own.record.padded or (own.record.cut and self.first.record.padded):
                raise Refusal("unverified", f"with its long loops cut short, the candidate fails: {own.record.message}")
            raise Refusal("different", f"the candidate fails: {own.record.message}")
        runs = [("the candidate", own), *(("in double precision, the original", x) for x in references)]
        for name, trial in [*runs, ("in double precision, the candidate", double)]:
            if not trial.finished:
                raise Refusal("unverified", f"{name} did not finish: {trial.record.message}")
        dtypes = self.first.record.circuits.dtype, own.record.circuits.dtype
        if dtypes == ("complex128", "complex64") and not self.lowered:
            raise Refusal("different", "the candidate computes in complex64, and the original in complex128")

    def _judge(self, candidate: Candidate, own: Trial, capped: Outputs, perturbed: Trial | None) -> Verification:
        paired, unpaired = compare_functions(capped.sides)
        functions = [agreement for _, agreement in paired.values()]
        faults = [x.fault for x in functions + capped.channels if not x.after_cut]
        refuse_if("different", *faults)
        refuse_if("unverified", *(agreement.doubt for agreement in functions + capped.channels))
        short = ShortRuns(self.references, candidate, own)
        lacks_evidence = not any(x.stable for x in functions + capped.channels)
        outputs = capped
        if capped.differ or (capped.sides.padded and lacks_evidence):
            outputs = self._without_padding(short, capped, lacks_evidence)
        caveats = [self._require_evidence(functions, outputs, unpaired, suspicious=perturbed is not None)]
        caveats.append(self._require_no_hidden_mistake(short, outputs))
        if perturbed is not None:
            labels = [label for label, _ in paired.values()]
            require_computed(self.references, candidate, capped, perturbed, labels, unpaired)
        approximations = [self._error_of(capped, own)] if self.lowered else []
        if self.single and not self.lowered:
            partners = {index: label for index, (label, _) in paired.items()}
            refuse_if("different", accuracy_fault(capped.sides.original, Results(self.first), Results(own), partners))
            rough = self.references.compare(self.job(self.original), self.first, own, SINGLE)
            is_invented = rough.sides.padded or capped.differ
            # On a GPU TensorCircuit multiplies in TF32, so the original may be the one that is off, or both may be.
            runs = capped.sides.original, Results(self.first), Results(own)
            factor = ERROR_FACTOR if self.first.used_accelerator else 1
            apart = [x for x in rough.channels if x.fault and not (x.after_cut and is_invented)]
            faults = [x.fault for x in apart if not is_as_accurate(x.name, *runs, factor)]
            refuse_if("different", *(f"in the script's own precision, {fault}" for fault in faults))
            if visible := [x.name for x in rough.channels if x.gap > VISIBLE_ABOVE]:
                caveats.append(
                    f"In single precision, rounding alone decides some numbers in {', '.join(visible)}, "
                    "so they differ between the two scripts. In double precision they agree"
                )
        if shortcut := self.first.record.shortcut:
            caveats.append(f"The original's results come from a run {shortcut}")
        iterations = max((cap.iterations for cap in self.caps_for(self.original)), default=None)
        coverage = Coverage("first iterations" if iterations else "whole run", list(self.runner.args), iterations)
        compared, caveat = (summaries(functions), summaries(outputs.channels)), ". ".join(filter(None, caveats))
        return Verification("equal", "", *compared, unpaired, bool(iterations), approximations, caveat, coverage)

    def _without_padding(self, short: ShortRuns, capped: Outputs, with_noise: bool) -> Outputs:
        """Compare what follows a cut on real iterations alone. Return `capped` itself if that cannot be done."""
        outputs = short.as_capped(with_noise)
        if outputs is None and not capped.sides.padded:
            refuse_if("different", *(x.fault for x in capped.channels))
        (outputs or capped).require_agreement("with fewer iterations, ")
        return outputs or capped

    def _require_evidence(
        self, functions: list[Agreement], outputs: Outputs, unpaired: list[str], suspicious: bool
    ) -> str:
        """Something that depends on the circuits must have been compared. Return a caveat if that was only samples."""
        all_paired = not unpaired and any(agreement.numbers for agreement in functions)
        # Work without gates is not moved by their noise; then its functions are the evidence.
        if (
            outputs.has_stable
            or any(x.stable for x in functions)
            or (all_paired and not self.first.record.circuits.gates)
        ):
            return ""
        if not suspicious and self._outputs_samples():
            return "The only results are random samples, which agree. An error too small to alter one would not show"
        raise Refusal(
            "unverified",
            "nothing that depends on the circuits could be compared. "
            "Print or save a result, and keep the names of the functions that compute it.",
        )

    def _outputs_samples(self) -> bool:
        """Tell whether a coarse perturbation changes the original's outputs, which rounding has not."""
        job = self.references.double(self.original)
        coarse, *exact = self.references.run(
            [changed(job, noise=COARSE_NOISE, replays=[]), *([job] if self.single else [])]
        )
        if not coarse.finished:
            return False
        sides = Sides(Results(exact[0] if exact else self.first), None, Results(coarse), DOUBLE)
        return any(agreement.fault for agreement in compare_outputs(sides))

    def _require_no_hidden_mistake(self, short: ShortRuns, outputs: Outputs) -> str:
        """A difference that only amplified rounding explains must be gone after a few iterations. Return a caveat."""
        loose = [x for x in outputs.channels if x.gap > AMPLIFIED_ABOVE or x.erratic]
        if not loose:
            return ""
        names = ", ".join(x.name for x in loose)
        erratic = f"Some numbers in {names} differ from run to run of the original, and were not compared"
        for early in short.before_amplification():
            early.require_agreement(f"with its loops stopped after {FEW_ITERATIONS} iterations, ")
            shown = {x.name for x in early.channels if x.numbers} | {x.name for x in loose if x.stable}
            varies = any(x.erratic for x in early.channels)
            if early.gap <= LARGEST_GAP and shown >= {x.name for x in loose} and (early.has_stable or not varies):
                return erratic if varies else ""
        if outputs.gap > LARGEST_GAP or (not outputs.has_stable and any(x.erratic for x in loose)):
            raise Refusal(
                "unverified",
                f"the results in {names} move so much with rounding, or from run to run, that a mistake could hide "
                "in them, and fewer iterations did not settle it. Run the script with fewer steps.",
            )
        amplified = f"The script amplifies rounding errors, so the numbers in {names} agree only to {outputs.gap:.0e}"
        return erratic if any(x.erratic for x in loose) else amplified

    def _error_of(self, outputs: Outputs, own: Trial) -> str:
        error = largest_error(outputs.sides.candidate, Results(own), outputs.channels)
        if error == math.inf:
            raise Refusal("different", "in single precision, the results have other text or cannot be compared")
        sentence = f"single precision changes a result by up to {error:.0e} of the largest number in its array or line"
        if error > LARGEST_ERROR:
            raise Refusal("different", f"{sentence}, which is too much")
        return sentence.capitalize()

    def verify_whole(self, candidate: Candidate) -> tuple[Verification, Trial | None]:
        """Verify a candidate that did not come from a rule, both within the caps and beyond them."""
        verification, own = self.verify(candidate, suspicious=True)
        return self.verify_rest(candidate, own, verification) if own else verification, own

    def verify_rest(self, candidate: Candidate, own: Trial, verification: Verification) -> Verification:
        """Check what the caps left out of a verdict `equal`: the late iterations, and the code after the loops."""
        coverage = verification.coverage
        if coverage is None or not verification.capped:
            return verification
        short, compared, late = ShortRuns(self.references, candidate, own), None, []
        is_padded = self.first.record.padded or own.record.padded
        seconds = min(LATE_FRACTION * self.runner.budget.seconds, self.runner.budget.remaining / 4)
        try:
            if compared := self._in_full(candidate, 2 * seconds):
                caveat = self._require_no_hidden_mistake(short, compared)
                whole = Coverage("whole run", coverage.arguments)
                outputs, caveat = summaries(compared.channels), caveat or verification.caveat
                return dataclasses.replace(verification, outputs=outputs, capped=False, caveat=caveat, coverage=whole)
            if is_padded and (compared := short.as_capped()):
                compared.require_agreement("with fewer iterations, ")
            expected = own.record.whole_seconds * (WIDENED_SLOWDOWN if self.single else 1)
            if not own.record.open_ended and expected > seconds:
                seconds = max(seconds / 2, min(seconds, LATE_SECONDS))
            if checks := check_late_calls(self.references, candidate, own, seconds):
                extent: Extent = "spot checks" if checks.to_the_end else "first iterations"
                counts = checks.function, len(checks.calls), checks.calls[-1], checks.further_iterations
                coverage = Coverage(extent, coverage.arguments, coverage.iterations, *counts)
                compared, late = checks.outputs or compared, summaries([checks.agreement])
        except Refusal as refusal:
            return refusal.verification
        except BudgetSpent:
            pass  # the coverage says how far the checks got
        caveats = [verification.caveat]
        if compared is None and is_padded:
            caveats.append("The code after a shortened loop could not be checked on real iterations alone")
        return dataclasses.replace(
            verification,
            functions=verification.functions + late,
            outputs=summaries(compared.channels) if compared else verification.outputs,
            caveat=". ".join(filter(None, caveats)),
            coverage=coverage,
        )

    def _in_full(self, candidate: Candidate, seconds: float) -> Outputs | None:
        """Run both scripts to their end, if the original is known to get there in time."""
        if self.first.record.open_ended or self.first.record.whole_seconds > seconds:
            return None
        jobs = (self.references.double(script, caps=[], replays=[]) for script in (self.original, candidate))
        ours, theirs = (dataclasses.replace(job, seconds=2 * seconds) for job in jobs)
        exact, full = self.references.run([ours], theirs)
        if exact.finished and full.record.ending == "failed":
            raise Refusal("different", f"in a full run, the candidate fails: {full.record.message}")
        if not (exact.finished and full.finished):
            return None
        outputs = self.references.compare(ours, exact, full)
        outputs.require_agreement("in a full run, ")
        return outputs
