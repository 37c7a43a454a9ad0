"""Decides whether a candidate gives the same results as the original. See docs/verification.md."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .agreement import DOUBLE, SINGLE, Agreement, Results, Sides, compare_outputs, largest_error
from .candidate import Candidate
from .functions import accuracy_fault, compare_functions
from .harness.records import INPUTS_FILE, Cap
from .pairing import LoopPairs
from .trials import Job, Runner, Trial
from .xla_flags import for_untimed_runs

# Perturbations of every gate: about a hundred roundings in double precision, and two in single.
DOUBLE_NOISE = 1e-14
SINGLE_NOISE = 2e-7
# Large enough to move every result that is computed from the gates at all.
TELLING_NOISE = 1e-8
# A number that is printed down to this share of itself shows that movement.
TELLING_DIGIT = 1e-12
COARSE_NOISE = 0.1
OTHER_CLOCK_TICK = 1.0
_NOISY = {"noise": DOUBLE_NOISE, "clock_tick": OTHER_CLOCK_TICK}
# Even where lower precision is allowed, a result keeps two digits.
LARGEST_ERROR = 1e-2
# Too few trips for an iteration to amplify rounding.
FEW_TRIPS = 8
# A verification trial may take this many times the original's, plus the seconds below.
PATIENCE = 4
PATIENCE_SECONDS = 30

Verdict = Literal["equal", "different", "unverified"]


@dataclass(frozen=True)
class Check:
    """One output or function that was compared in double precision."""

    name: str
    numbers: int
    largest_difference: float
    sensitive: int


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    reason: str = ""
    functions: list[Check] = field(default_factory=list)
    outputs: list[Check] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)
    capped: bool = False
    approximations: list[str] = field(default_factory=list)  # what --allow let through, and how it was checked
    caveat: str = ""  # what could be compared only loosely


class _Decided(Exception):
    def __init__(self, verdict: Verdict, reason: str) -> None:
        self.verification = Verification(verdict, reason)


def _require(verdict: Verdict, *reasons: str) -> None:
    for reason in filter(None, reasons):
        raise _Decided(verdict, reason)


def _telling(steady: Results, outputs: list[Agreement]) -> NDArray[np.intp]:
    """Where the candidate lets out a number that follows the original's gates, with enough digits to show it."""
    firm = np.concatenate([[], *(at for x in outputs for at in x.firm_positions)]).astype(np.intp)
    steps = steady.steps[firm]
    return firm[(steps >= 0) & (steps <= TELLING_DIGIT * np.abs(steady.values[firm]))]


def _moved(steady: Results, shaken: Trial) -> NDArray[np.bool_]:
    """For each number, whether a perturbation moved it. One whose line has changed its words counts as moved."""
    ours, theirs = steady.record.items, shaken.record.items
    if len(ours) != len(theirs):
        return np.ones(steady.values.shape, bool)
    moved, results = np.zeros(steady.values.shape, bool), Results(shaken)
    for before, after in zip(ours, theirs, strict=True):
        a, b = steady.of(before), results.of(after)
        same_words = (before.text, a.size) == (after.text, b.size)
        moved[before.start : before.stop] = (a != b) & ~np.isnan(a) if same_words else True
    return moved


def _checks(agreements: list[Agreement]) -> list[Check]:
    return [Check(x.name, x.numbers, x.largest_difference, x.sensitive) for x in agreements]


class Verifier:
    """`first` is the original's observed run, in its own precision. With `lowered`, candidates may use a lower one."""

    def __init__(self, runner: Runner, original: Candidate, first: Trial, lowered: bool = False) -> None:
        self.runner = runner
        self.original = original
        self.first = first
        self.lowered = lowered
        self.single = first.record.circuits.single_precision or lowered
        self.caps = self.caps_for(original)
        self.references: list[Trial] = []
        self.short_references: dict[tuple[Cap, ...], list[Trial]] = {}

    def caps_for(self, candidate: Candidate) -> list[Cap]:
        return LoopPairs(self.original, self.first.record, candidate).caps

    def doubt(self, candidate: Candidate) -> str:
        """Why no run of the candidate could verify it."""
        return LoopPairs(self.original, self.first.record, candidate).doubt()

    def job(self, candidate: Candidate, **settings: Any) -> Job:
        common = {
            "observe": True,
            "caps": self.caps_for(candidate),
            "probes": self.first.record.requests,
            "probe_inputs": str(self.first.folder / INPUTS_FILE),
        }
        return Job(candidate, PATIENCE * self.first.seconds + PATIENCE_SECONDS, common | settings)

    def observe(self, candidate: Candidate, seconds: float) -> Trial:
        """One observed run, which verifies nothing."""
        return self.runner.run(dataclasses.replace(self.job(candidate, probes=[], lenient=True), seconds=seconds))[0]

    def _double(self, candidate: Candidate, **settings: Any) -> Job:
        flags = for_untimed_runs(self.first.record) if candidate == self.original else []
        return self.job(candidate, double=self.single, lenient=True, xla_flags=flags, **settings)

    def verify(self, candidate: Candidate, suspicious: bool = False) -> tuple[Verification, Trial | None]:
        """The verdict, and the candidate's observed run.

        A `suspicious` candidate did not come from a rule, and may have its answers written in.
        """
        pairs = LoopPairs(self.original, self.first.record, candidate)
        if doubt := pairs.doubt():
            return Verification("unverified", doubt), None
        jobs = [self.job(candidate), *[self._double(candidate)] * self.single]
        jobs += [self._double(candidate, noise=TELLING_NOISE, probes=[])] * suspicious
        needed = [] if self.references else self._reference_jobs()
        trials = self.runner.run(*needed, *jobs)
        self.references = self.references or trials[: len(needed)]
        own, *others = trials[len(needed) :]
        try:
            _require("different", pairs.fault(own.record))
            shaken = others.pop() if suspicious else None
            return self._judge(candidate, own, others[0] if self.single else own, shaken), own
        except _Decided as decided:
            return decided.verification, own

    def _reference_jobs(self) -> list[Job]:
        return [self._double(self.original, **_NOISY), *[self._double(self.original)] * self.single]

    def _judge(self, candidate: Candidate, own: Trial, double: Trial, shaken: Trial | None) -> Verification:
        self._require_finished(own, double)
        dtypes = self.first.record.circuits.dtype, own.record.circuits.dtype
        if dtypes == ("complex128", "complex64") and not self.lowered:
            raise _Decided("different", "the candidate computes in complex64, and the original in complex128")
        noisy, exact = self.references[0], self.references[1] if self.single else self.first
        sides = Sides(Results(exact), Results(noisy), Results(double), DOUBLE)
        paired, unpaired = compare_functions(sides)
        functions, outputs = [agreement for _, agreement in paired.values()], compare_outputs(sides)
        _require("different", *(agreement.fault for agreement in functions + outputs))
        _require("unverified", *(agreement.doubt for agreement in functions + outputs))
        caveat = self._require_evidence(functions, outputs, unpaired, suspicious=shaken is not None)
        blurred = ", ".join(agreement.name for agreement in outputs if agreement.blurred)
        if blurred and not self._agree_after_few_trips(candidate, own):
            caveat = f"An iteration that cannot be stopped early amplifies rounding in {blurred}"
            # Then only the functions can prove the algebra.
            if unpaired or not any(agreement.firm for agreement in functions):
                raise _Decided("unverified", f"{caveat}, and not all functions could be compared in its place")
            caveat += ". The functions were compared closely, and the code after the iteration only within that noise"
        if shaken is not None:
            self._require_computed(
                candidate, sides.candidate, shaken, outputs, [label for label, _ in paired.values()], unpaired
            )
        approximations = [self._error_of(sides.candidate, own, outputs)] if self.lowered else []
        if self.single and not self.lowered:
            labels = {index: label for index, (label, _) in paired.items()}
            _require("different", accuracy_fault(sides.original, Results(self.first), Results(own), labels))
            self._compare_in_own_precision(Results(own))
        checks = _checks(functions), _checks(outputs)
        return Verification("equal", "", *checks, unpaired, bool(self.caps), approximations, caveat)

    def _require_evidence(
        self, functions: list[Agreement], outputs: list[Agreement], unpaired: list[str], suspicious: bool
    ) -> str:
        """Something that depends on the circuits must have been compared. Returns a caveat if that was only samples."""
        all_paired = not unpaired and any(agreement.numbers for agreement in functions)
        # Work without gates is not moved by their noise; then its functions are the evidence.
        if any(x.firm for x in functions + outputs) or (all_paired and not self.first.record.circuits.gates):
            return ""
        if not suspicious and self._lets_out_samples:
            return "The results are samples, and those are the same. A change too small to alter one would not show"
        raise _Decided(
            "unverified",
            "nothing that depends on the circuits could be compared. "
            "Print or save a result, and keep the names of the functions that compute it.",
        )

    @functools.cached_property
    def _lets_out_samples(self) -> bool:
        """Rounding does not move a sample, and a coarse perturbation does."""
        exact = Results(self.references[1] if self.single else self.first)
        (shaken,) = self.runner.run(self._double(self.original, noise=COARSE_NOISE, probes=[]))
        sides = Sides(exact, None, Results(shaken) if shaken.finished else exact, DOUBLE)
        return any(agreement.fault for agreement in compare_outputs(sides))

    def _error_of(self, exact: Results, own: Trial, outputs: list[Agreement]) -> str:
        error = largest_error(exact, Results(own), outputs)
        if error == math.inf:
            raise _Decided("different", "in single precision, the results have other words or cannot be compared")
        sentence = f"single precision changes a result by up to {error:.0e} of the largest beside it"
        _require("different", f"{sentence}, which is too much" * (error > LARGEST_ERROR))
        return sentence.capitalize()

    def _require_finished(self, own: Trial, double: Trial) -> None:
        if own.record.ending in ("failed", "input", "refused"):
            raise _Decided("different", f"the candidate fails: {own.record.message}")
        runs = [("the candidate", own), *(("in double precision, the original", x) for x in self.references)]
        for name, trial in [*runs, ("in double precision, the candidate", double)]:
            if not trial.finished:
                raise _Decided("unverified", f"{name} did not finish: {trial.record.message}")

    def _agree_after_few_trips(self, candidate: Candidate, own: Trial) -> bool:
        """A long iteration can amplify rounding until it hides a mistake after it. False if none can be shortened."""
        pairs = LoopPairs(self.original, self.first.record, candidate).shortened(FEW_TRIPS, own.record)
        if not pairs:
            return False
        ours, theirs = zip(*pairs, strict=True)
        noises = [] if ours in self.short_references else [{}, _NOISY]
        jobs = [self._double(self.original, caps=list(ours), probes=[], **noise) for noise in noises]
        *references, short = self.runner.run(*jobs, self._double(candidate, caps=list(theirs), probes=[]))
        exact, noisy = self.short_references.setdefault(ours, references)
        if not (exact.finished and noisy.finished):
            return False
        place = f"with its loops stopped after {FEW_TRIPS} trips"
        _require("unverified", "" if short.finished else f"{place}, the candidate fails: {short.record.message}")
        agreements = compare_outputs(Sides(Results(exact), Results(noisy), Results(short), DOUBLE))
        _require("different", *(x.fault and f"{place}, {x.fault}" for x in agreements))
        return True

    def _require_computed(
        self,
        candidate: Candidate,
        steady: Results,
        shaken: Trial,
        outputs: list[Agreement],
        paired: list[str],
        unpaired: list[str],
    ) -> None:
        """Results that follow the original's gates must follow the candidate's, or functions that stand in for them."""
        has_gates, telling = steady.record.circuits.gates, _telling(steady, outputs)
        if not self.first.record.circuits.gates:
            return
        working = {call.label for call in steady.record.calls if has_gates}
        stand_ins = [label for label in paired if label not in working]
        gates_tell = shaken.finished and telling.size
        if has_gates and (_moved(steady, shaken)[telling].all() if gates_tell else not stand_ins):
            return
        if stand_ins and (has_gates or not unpaired):
            # Results that the script rounds itself show only a coarse perturbation.
            noise = TELLING_NOISE if telling.size else COARSE_NOISE
            (shaken,) = self.runner.run(self._double(candidate, noise=noise, probes=[], shaken=stand_ins))
            if shaken.finished:
                moved = _moved(steady, shaken)
                if moved[telling].all() and moved.any():
                    return
        reason = "the candidate's results do not depend on its circuits, so they may be written in. "
        if unpaired:
            names = ", ".join(unpaired)
            reason += f"To do without circuits, it must call {names} with the same shapes, and store no answers."
        elif paired:
            reason += f"Without circuits, every result must come from {', '.join(dict.fromkeys(paired))}."
        else:
            reason += "To do without circuits, the original needs a function from floats to its results."
        raise _Decided("unverified", reason)

    def _compare_in_own_precision(self, candidate: Results) -> None:
        sides = Sides(Results(self.first), None, candidate, SINGLE)
        agreements = compare_outputs(sides)
        # Measuring the noise costs a run of the original, so it waits until a difference needs it.
        if any(agreement.fault for agreement in agreements) and self._single_noise.finished:
            agreements = compare_outputs(dataclasses.replace(sides, noisy=Results(self._single_noise)))
        _require("different", *(x.fault and f"in the script's own precision, {x.fault}" for x in agreements))

    @functools.cached_property
    def _single_noise(self) -> Trial:
        settings = {"noise": SINGLE_NOISE, "clock_tick": OTHER_CLOCK_TICK, "lenient": True, "probes": []}
        return self.runner.run(self.job(self.original, **settings))[0]
