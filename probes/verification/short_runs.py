"""Compares both scripts with fewer iterations, all of them real, so that the code after their loops can be judged.

Where it can, it lowers the very number that sets a loop's length, in both scripts. That works
whether the loop is Python's or JAX's.
"""

import re
from collections.abc import Iterable

from ..harness.protocol import Cap
from ..profiling import loop_lengths
from ..project.candidate import Candidate
from ..running.trial import Trial
from .compare_outputs import DOUBLE
from .references import Outputs, References, changed
from .verdict import Refusal

# Too few for a loop to amplify rounding. An iteration of SciPy's optimizers does more, and so amplifies more.
FEW_ITERATIONS = 8
FEW_SOLVER_ITERATIONS = 3
_COUNT_NAME = re.compile(r"(?i)step|iter|epoch|^a?range$|^fori_loop$|^length$")


class ShortRuns:
    def __init__(self, references: References, candidate: Candidate, own: Trial) -> None:
        self.references, self.candidate, self.own = references, candidate, own
        self.loops = references.loops_of(candidate)
        sides = (references.original, references.first.record), (candidate, own.record)
        self.literals = [loop_lengths.literals_of(script, record, references.runner.args) for script, record in sides]

    def _lengths(self, caps: list[Cap]) -> dict[str, int]:
        found = (loop_lengths.lowered_length(self.literals, self.loops.shapes[cap.site], cap) for cap in caps)
        return {label: value for lowered in found for label, value in lowered.items()}

    def as_capped(self, with_noise: bool = False) -> Outputs | None:
        """Compare without padding, for as many iterations as the caps allow. Return None if that cannot run."""
        caps = self.references.caps_for(self.references.original), self.loops.caps
        lowered = self._lengths(caps[0])
        attempts: list[dict[str, object]] = [{"shortened": lowered}] if lowered else []
        if self.references.first.record.padded or self.own.record.padded:
            attempts.append({})
        for settings in attempts:
            if outputs := self._compare(caps, "with fewer iterations", with_noise, settings):
                return outputs
        return None

    def before_amplification(self) -> Iterable[Outputs]:
        """Compare after a few iterations: first with lower lengths, then with loops and optimizers merely stopped."""
        pairs = self.loops.shortened(FEW_ITERATIONS, self.own.record)
        caps = [ours for ours, _ in pairs], [theirs for _, theirs in pairs]
        records = self.references.first.record, self.own.record
        solvers = {"solver_iterations": FEW_SOLVER_ITERATIONS} if all(x.solver_calls for x in records) else {}
        lowered: dict[str, int] = {}
        for name, value in sorted(self.literals[0]):  # for loops that are not Python's
            if _COUNT_NAME.search(name) and (value > loop_lengths.LARGEST_COMMON_LITERAL or "range" not in name):
                lowered |= loop_lengths.lowered(self.literals, value, {name}, FEW_ITERATIONS)
        unpaired = [Cap(x.site, FEW_ITERATIONS, 1, x.total) for x in self.loops.loops]
        lowered |= self._lengths(unpaired + caps[0])
        attempts: list[dict[str, object]] = [{"shortened": lowered}] if lowered else []
        attempts += [{}] if pairs or solvers else []
        for settings in attempts:
            place = f"after {FEW_ITERATIONS} iterations"
            if outputs := self._compare(caps, place, False, settings | solvers):
                yield outputs

    def _compare(
        self, caps: tuple[list[Cap], list[Cap]], place: str, with_noise: bool, settings: dict[str, object]
    ) -> Outputs | None:
        """Return None if the original does not run with these settings."""
        references = self.references
        ours = references.double(references.original, caps=caps[0], replays=[], pad=False, **settings)
        theirs = references.double(self.candidate, caps=caps[1], replays=[], pad=False, **settings)
        exact, *noisy, short = references.run(
            [ours, changed(ours, noise=DOUBLE.noise)] if with_noise else [ours], theirs
        )
        if not all(trial.finished for trial in [exact, *noisy]):
            return None
        if not short.finished:
            raise Refusal("unverified", f"{place}, the candidate fails: {short.record.message}")
        return references.compare(ours, exact, short, noisy=noisy[0] if noisy else None)
