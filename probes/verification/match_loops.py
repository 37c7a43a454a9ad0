"""Finds the candidate's counterparts of the original's loops, and checks that they make the same iterations."""

import ast
import dataclasses
import difflib
import re
from collections import Counter

from ..harness.protocol import Cap, LoopFacts, Record, Site
from ..harness.source_spans import LoopShape, loops_in
from ..project.candidate import Candidate

# An equal header scores 1, an equal loop variable a quarter, and the likeness of the bodies up to 1.
LEAST_LIKENESS = 0.7


def _loops(candidate: Candidate, file: str) -> list[LoopShape]:
    return loops_in(file, candidate.tree_of(file)) if candidate.has(file) else []


def _same_items(code: str) -> str:
    """A loop that takes an array's rows through the runtime's `host_view` still goes over that array."""
    return re.sub(r"\bhost_view\(([\w.]+)\)", r"\1", code)


def _likeness(ours: LoopShape, theirs: LoopShape) -> float:
    targets = [shape.target and ast.unparse(shape.target) for shape in (ours, theirs)]
    words = [_same_items(ast.unparse(shape.node)).split() for shape in (ours, theirs)]
    bodies = difflib.SequenceMatcher(None, words[0], words[1], autojunk=False).ratio()
    return (_same_items(ours.header) == _same_items(theirs.header)) + (targets[0] == targets[1]) / 4 + bodies


class LoopPairs:
    def __init__(self, original: Candidate, record: Record, candidate: Candidate) -> None:
        self.loops = [facts for facts in record.loops if not facts.traced]
        self.counts: Counter[str] = Counter()  # by header, the candidate's loops less the original's
        self.pairs: dict[Site, tuple[LoopShape, LoopShape]] = {}
        self.shapes: dict[Site, LoopShape] = {}  # the original's loops, paired or not
        for file in {facts.site.file for facts in self.loops}:
            theirs = candidate.script.name if file == original.script.name else file
            self._pair(_loops(original, file), _loops(candidate, theirs))

    def _pair(self, ours: list[LoopShape], theirs: list[LoopShape]) -> None:
        self.shapes |= {shape.site: shape for shape in ours}
        scored = [
            (-_likeness(one, other), abs(i - j), i, j)
            for i, one in enumerate(ours)
            for j, other in enumerate(theirs)
            if (one.target is None) == (other.target is None)
        ]
        self.counts.update(shape.header for shape in theirs)
        self.counts.subtract(shape.header for shape in ours)
        taken = set()
        for score, _, i, j in sorted(scored):
            if -score >= LEAST_LIKENESS and ours[i].site not in self.pairs and j not in taken:
                self.pairs[ours[i].site] = (ours[i], theirs[j])
                taken.add(j)

    @property
    def caps(self) -> list[Cap]:
        """The original's caps, moved to the candidate's loops."""
        return [
            dataclasses.replace(facts.cap, site=self.pairs[facts.site][1].site)
            for facts in self.loops
            if facts.cap and facts.site in self.pairs
        ]

    def shortened(self, iterations: int, record: Record) -> list[tuple[Cap, Cap]]:
        """Return caps that stop the same loops of both scripts after a few iterations."""
        found, caps = {facts.site: facts for facts in record.loops}, []
        for facts in (facts for facts in self.loops if facts.site in self.pairs):
            ours, theirs = self.pairs[facts.site]
            other = found.get(theirs.site)
            is_alike = other is not None and not other.traced and other.entries == facts.entries
            is_alike &= ours.header == theirs.header and not self.counts[ours.header]
            if facts.cap or (is_alike and facts.iterations > iterations * facts.entries):
                cap = Cap(
                    facts.site, min(iterations, facts.cap.iterations) if facts.cap else iterations, 1, facts.total
                )
                caps.append((cap, dataclasses.replace(cap, site=theirs.site)))
        return caps

    def doubt(self) -> str:
        """Say why a capped run of the candidate would not stand for its full run."""
        for facts in self.loops:
            if facts.cap is None:
                continue
            place = f"the loop at {facts.site.file}, line {facts.site.line}, is too long to run in full"
            if facts.site not in self.pairs:
                return f"{place}, and the candidate has no matching loop to stop at the same point. Raise --budget."
            ours, theirs = self.pairs[facts.site]
            if ours.exits != theirs.exits or (facts.cap.total is None and ours.header != theirs.header):
                return f"{place}, and the candidate leaves it on another condition. Raise --budget."
        return ""

    def fault(self, record: Record) -> str:
        """Name a loop that would make another number of iterations in the candidate."""
        found: dict[Site, LoopFacts] = {facts.site: facts for facts in record.loops}
        for facts in self.loops:
            ours, theirs = self.pairs.get(facts.site, (None, None))
            other = found.get(theirs.site) if theirs else None
            if ours is None or theirs is None or other is None or other.traced:
                continue
            if facts.cap or ours.header == theirs.header:
                iterations = [(x.total, x.bound, x.cap and x.cap.total) for x in (facts, other)]
                if iterations[0] != iterations[1]:
                    lengths = [x.bound or x.total for x in (facts, other)]
                    return (
                        f"the loop at {facts.site.file}, line {facts.site.line}, runs to {lengths[0]} "
                        f"in the original and to {lengths[1]} in the candidate"
                    )
        return ""
