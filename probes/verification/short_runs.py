"""Compares both scripts with fewer iterations, all of them real, so that the code after their loops can be judged.

Where it can, it lowers the very number that sets a loop's length, in both scripts. Every array and list that is sized
by that number then fits, however each script holds its results and whether its loop is Python's or JAX's.
"""

import re
from collections.abc import Iterable

from ..harness.bindings import integer_literals
from ..harness.protocol import Cap, Record
from ..harness.source_spans import names_in
from ..project.candidate import Candidate
from ..running.trial import Trial
from .compare_outputs import DOUBLE
from .references import Outputs, References, changed
from .verdict import Refusal

# Too few for a loop to amplify rounding. An iteration of SciPy's optimizers does more, and so amplifies more.
FEW_ITERATIONS = 8
FEW_SOLVER_ITERATIONS = 3
# A larger literal is lowered wherever it stands. A smaller one may also be a width or an index, so it goes by its name.
LARGEST_COMMON_LITERAL = 32
_COUNT_NAME = re.compile(r"(?i)step|iter|epoch|^a?range$|^fori_loop$|^length$")


def _literals(script: Candidate, record: Record, arguments: Iterable[str]) -> set[tuple[str, int]]:
    """Collect the integers of a script, its modules and its command line, each with its name."""
    files = [name for name in {script.script.name, *record.modules} if script.has(name)]
    labels = [label for name in files for label in integer_literals(script.tree_of(name)).values()]
    labels += [f"argv={value}" for word in arguments if (value := word.rpartition("=")[2]).isdecimal()]
    return {(name, int(value)) for name, _, value in (label.rpartition("=") for label in labels)}


class ShortRuns:
    def __init__(self, references: References, candidate: Candidate, own: Trial) -> None:
        self.references, self.candidate, self.own = references, candidate, own
        self.loops = references.loops_of(candidate)
        sides = (references.original, references.first.record), (candidate, own.record)
        self.literals = [_literals(script, record, references.runner.args) for script, record in sides]

    def _lowered(self, value: int, names: set[str], to: int) -> dict[str, int]:
        """Lower the literals of a value, provided that both scripts have it."""
        is_rare = value > LARGEST_COMMON_LITERAL
        found = [{name for name, x in side if x == value and (is_rare or name in names)} for side in self.literals]
        if value <= to or not all(found) or (not is_rare and found[0] != found[1]):
            return {}
        return {f"{name}={value}": to for name in sorted(found[0] | found[1])}

    def _lengths(self, caps: list[Cap]) -> dict[str, int]:
        """Find the literals behind the lengths of these loops, as in `range(n)`, `range(1, n)` and `range(n + 1)`."""
        lowered: dict[str, int] = {}
        for cap in caps:
            names = {name.rpartition(".")[2] for name in names_in(self.loops.shapes[cap.site].head)}
            lengths = (0, 1, -1) if cap.total else ()
            options = (self._lowered((cap.total or 0) + off, names, cap.iterations + off) for off in lengths)
            lowered |= next(filter(None, options), {})
        return lowered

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
            if _COUNT_NAME.search(name) and (value > LARGEST_COMMON_LITERAL or "range" not in name):
                lowered |= self._lowered(value, {name}, FEW_ITERATIONS)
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
