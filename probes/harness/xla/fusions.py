"""Finds the oversized fusions in optimized HLO, and the user's lines behind them."""

import contextlib
import importlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..protocol import Fusion, Site

# A circuit's ordinary fusions have under 50 operations. Those that slow the compiler have many hundreds.
OVERSIZED_OPERATIONS = 300
MOST_FUSIONS = 3
MOST_LINES = 4

_COMPUTATION = re.compile(r"(?m)^(?:ENTRY )?%(\S+) .*\{\n((?: .*\n)*)\}")
_FUSION = re.compile(r"(?m)^\s+(?:ROOT )?%(\S+) = .* fusion\(.*calls=%([\w.-]+)")


def _table(hlo: str, title: str, row: str) -> list[Any]:
    table = re.search(rf"(?m)^{title}\n(?:\d.*\n)*", hlo)
    return re.findall(rf"(?m)^(\d+) {row}", table[0]) if table else []


def _users_lines(hlo: str, files: Mapping[str, str]) -> dict[int, Site]:
    """Find for each stack frame the innermost line of the user's at or above it."""
    paths = dict(_table(hlo, "FileNames", '"(.*)"'))
    places = _table(hlo, "FileLocations", r"\{file_name_id=(\d+) .*?\bline=(\d+)")
    own = {number: Site(files[paths[file]], int(line)) for number, file, line in places if paths[file] in files}
    frames = _table(hlo, "StackFrames", r"\{file_location_id=(\d+) parent_frame_id=(\d+)")
    lines: dict[int, Site] = {}
    for number, place, parent in frames:
        # The first frame has no parent, and so shows by how much this XLA shifts their numbers.
        if site := own.get(place) or lines.get(int(parent) - int(frames[0][2])):
            lines[int(number)] = site
    return lines


def _reaching_the_root(entry: str) -> set[str]:
    """Name the root of the entry computation and its operands."""
    root = re.search(r"(?m)^\s+ROOT .*", entry)
    return set(re.findall(r"%([\w.-]+)", root[0])) if root else set()


def _oversized(hlo: str, files: Mapping[str, str]) -> Iterable[Fusion]:
    bodies = dict(_COMPUTATION.findall(hlo))
    large = {name: body for name, body in bodies.items() if body.count("\n") >= OVERSIZED_OPERATIONS}
    callers = {callee: name for name, callee in _FUSION.findall(hlo) if callee in large}
    if not callers:
        return
    lines, roots = _users_lines(hlo, files), _reaching_the_root(hlo[hlo.rfind("\nENTRY ") :])
    program = hlo.split(maxsplit=2)[1].rstrip(",")
    for callee, name in callers.items():
        frames = map(int, re.findall(r"stack_frame_id=(\d+)", large[callee]))
        counts = Counter(lines[frame] for frame in frames if frame in lines)
        sites = [site for site, _ in counts.most_common(MOST_LINES)]
        yield Fusion(program, name, large[callee].count("\n"), name in roots, sites)


def largest(programs: Iterable[str], files: Mapping[str, str]) -> list[Fusion]:
    """`files` gives the user's files by their paths, with the names to call them by."""
    found = [fusion for hlo in programs for fusion in _oversized(hlo, files)]
    return sorted(found, key=lambda fusion: -fusion.operations)[:MOST_FUSIONS]


def compiled_programs() -> Iterable[str]:
    """Yield the HLO of the programs that this process still holds, so that nothing is compiled again."""
    for executable in importlib.import_module("jax.extend.backend").get_backend().live_executables():
        with contextlib.suppress(RuntimeError):  # not every device's runtime hands its programs back
            yield from (module.to_string() for module in executable.hlo_modules())
