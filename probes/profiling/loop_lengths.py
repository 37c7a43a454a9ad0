"""Finds the numbers in a script that set the lengths of its loops, so that trials can lower them.

Every array and list that is sized by such a number then fits, however the script holds its results.
"""

import dataclasses
from collections.abc import Iterable

from ..harness.bindings import integer_literals
from ..harness.protocol import Cap, Record
from ..harness.source_spans import LoopShape, loops_in, names_in
from ..project.candidate import Candidate

# A larger literal is lowered wherever it stands. A smaller one may also be a width or an index, so it goes by its name.
LARGEST_COMMON_LITERAL = 32

# One length must serve all steps of a sweep, also the later ones, which may be far slower.
MOST_ITERATIONS = 32

Literals = set[tuple[str, int]]


def literals_of(script: Candidate, record: Record, arguments: Iterable[str]) -> Literals:
    """Collect the integers of a script, its modules and its command line, each with its name."""
    files = [name for name in {script.script.name, *record.modules} if script.has(name)]
    labels = [label for name in files for label in integer_literals(script.tree_of(name)).values()]
    labels += [f"argv={value}" for word in arguments if (value := word.rpartition("=")[2]).isdecimal()]
    return {(name, int(value)) for name, _, value in (label.rpartition("=") for label in labels)}


def lowered(sides: list[Literals], value: int, names: set[str], to: int) -> dict[str, int]:
    """Lower the literals of a value, provided that each of the scripts has it."""
    is_rare = value > LARGEST_COMMON_LITERAL
    found = [{name for name, x in side if x == value and (is_rare or name in names)} for side in sides]
    if value <= to or not all(found) or (not is_rare and found[0] != found[-1]):
        return {}
    return {f"{name}={value}": to for name in sorted(found[0] | found[-1])}


def _head_names(loop: LoopShape) -> set[str]:
    return {name.rpartition(".")[2] for name in names_in(loop.head)}


def lowered_length(sides: list[Literals], loop: LoopShape, cap: Cap) -> dict[str, int]:
    """Find the literals behind a loop's length, as in `range(n)`, `range(1, n)` and `range(n + 1)`."""
    offsets = (0, 1, -1) if cap.total else ()
    options = (lowered(sides, (cap.total or 0) + x, _head_names(loop), cap.iterations + x) for x in offsets)
    return next(filter(None, options), {})


def with_lowered_lengths(script: Candidate, record: Record, arguments: Iterable[str]) -> list[Cap]:
    """Turn the caps of a run into ones that lower their loops' lengths, where a literal sets those."""
    literals, caps = literals_of(script, record, arguments), []
    for cap in (loop.cap for loop in record.loops if loop.cap and script.has(loop.site.file)):
        loop = next(x for x in loops_in(cap.site.file, script.tree_of(cap.site.file)) if x.site == cap.site)
        cap = dataclasses.replace(cap, iterations=min(cap.iterations, MOST_ITERATIONS), earlier=())
        found = dict(cap.lowered) or lowered_length([literals], loop, cap)
        # These runs are timed, so an equal number with another name, which may be a batch size, stays if it can.
        named = {label: x for label, x in found.items() if label.rpartition("=")[0] in _head_names(loop) - {"range"}}
        caps += [dataclasses.replace(cap, entry=1, lowered=tuple((named or found).items()))] if found else []
    return caps
