"""Runs the original for comparison: exactly, with perturbed gates, and with the other clock. No run is made twice."""

import dataclasses
import functools
import tempfile
from dataclasses import dataclass
from typing import Any

from ..harness.protocol import INPUTS_FILE, Cap
from ..project.candidate import Candidate
from ..running.runner import Runner
from ..running.trial import Job, Trial
from ..xla.flags import for_untimed_runs
from .compare_outputs import DOUBLE, Agreement, Results, Sides, Tolerance, compare_outputs, same_start
from .match_loops import LoopPairs
from .verdict import ComparedResult, Refusal, refuse_if

# A verification trial may take this many times the original's, plus the seconds below.
TIMEOUT_FACTOR = 4
TIMEOUT_SECONDS = 30
# A larger difference is never put down to rounding without further proof. This is about the error of single precision.
LARGEST_GAP = 1e-5


@dataclass(frozen=True)
class Outputs:
    """The comparison of all outputs of two runs."""

    sides: Sides
    channels: list[Agreement]

    @property
    def gap(self) -> float:
        return max((channel.gap for channel in self.channels), default=0.0)

    @property
    def differ(self) -> bool:
        return any(channel.fault or channel.doubt for channel in self.channels)

    @property
    def has_stable(self) -> bool:
        return any(channel.stable for channel in self.channels)

    def require_agreement(self, place: str = "") -> None:
        """A difference after a cut proves nothing: an array that was allocated for all iterations is half empty."""
        refuse_if("different", *(place + x.fault for x in self.channels if x.fault and not x.after_cut))
        cut = "That may be because a loop had to be cut short. Raise --budget."
        refuse_if("unverified", *(f"{place}{x.fault}. {cut}" for x in self.channels if x.fault))
        refuse_if("unverified", *(place + x.doubt for x in self.channels if x.doubt))


def summaries(agreements: list[Agreement]) -> list[ComparedResult]:
    return [ComparedResult(x.name, x.numbers, x.largest_difference, x.sensitive) for x in agreements]


def changed(job: Job, **settings: Any) -> Job:
    return dataclasses.replace(job, settings=job.settings | settings)


class References:
    """`first` is the original's observed run. With `widen`, double precision has to be forced."""

    def __init__(self, runner: Runner, original: Candidate, first: Trial, widen: bool) -> None:
        self.runner = runner
        self.original = original
        self.first = first
        self.widen = widen
        self.trials: dict[tuple[Candidate, str], Trial] = {}

    @functools.cached_property
    def _compiled_programs(self) -> str:
        """A folder for JAX's compilation cache, so that these runs of the original compile each program once."""
        return tempfile.mkdtemp(dir=self.runner.scratch)

    def loops_of(self, candidate: Candidate) -> LoopPairs:
        return LoopPairs(self.original, self.first.record, candidate)

    def caps_for(self, candidate: Candidate) -> list[Cap]:
        return self.loops_of(candidate).caps

    def job(self, candidate: Candidate, **settings: Any) -> Job:
        """Describe an observed run, capped like the first and with the same functions replayed."""
        common = {
            "observe": True,
            "caps": self.caps_for(candidate),
            "replays": self.first.record.requests,
            "replay_inputs": str(self.first.folder / INPUTS_FILE),
            "shortcut": self.first.record.shortcut if candidate == self.original else "",
        }
        return Job(candidate, TIMEOUT_FACTOR * self.first.seconds + TIMEOUT_SECONDS, common | settings)

    def double(self, candidate: Candidate, **settings: Any) -> Job:
        """Describe such a run in double precision."""
        flags = for_untimed_runs(self.first.record) if candidate == self.original else []
        # A candidate that is not trusted must find nothing of the original's, and a cluster's nodes share no folder.
        is_shared = candidate == self.original and not (self.runner.cluster or self.runner.executor.untrusted)
        cache = self._compiled_programs if is_shared and self.runner.cache is None else None
        return self.job(candidate, double=self.widen, lenient=True, xla_flags=flags, cache=cache, **settings)

    def run(self, references: list[Job], *others: Job) -> list[Trial]:
        """Return a trial for each job. The references that have not run yet do so beside the others."""
        keys = [(job.candidate, ascii(sorted(job.settings.items()))) for job in references]
        missing = {key: job for key, job in zip(keys, references, strict=True) if key not in self.trials}
        trials = self.runner.run(*missing.values(), *others)
        self.trials.update(zip(missing, trials, strict=False))
        return [self.trials[key] for key in keys] + trials[len(missing) :]

    def compare(
        self, job: Job, exact: Trial, theirs: Trial, tolerance: Tolerance = DOUBLE, noisy: Trial | None = None
    ) -> Outputs:
        """Compare a candidate's run with `exact`, the trial of `job`. Other runs wait until they are needed."""
        outputs = _compared(Sides(Results(exact), Results(noisy) if noisy else None, Results(theirs), tolerance))
        job = changed(job, replays=[], lenient=True)
        if outputs.differ and noisy is None:
            (noisy,) = self.run([changed(job, noise=tolerance.noise)])
            if not noisy.finished:
                return outputs
            outputs = _compared(dataclasses.replace(outputs.sides, noisy=Results(noisy)))
        if noisy and not same_start(exact.record.seeds, noisy.record.seeds):
            raise Refusal("unverified", "the original takes another seed in every run. Give it a fixed one.")
        # Where both read the clock alike, they have seen the same times, and no output is excused by the clock.
        other_clock = outputs.differ and exact.record.clock_pattern != theirs.record.clock_pattern
        is_suspect = outputs.differ and any(x.sensitive or x.beside_gates for x in outputs.channels)
        is_noisy = outputs.gap > LARGEST_GAP or is_suspect
        if other_clock or (is_noisy and not tolerance.lenient):
            (repeated,) = self.run([changed(job, other_clock=other_clock)])
            if repeated.finished:
                return _compared(dataclasses.replace(outputs.sides, repeated=Results(repeated)))
        return outputs


def _compared(sides: Sides) -> Outputs:
    return Outputs(sides, compare_outputs(sides))
