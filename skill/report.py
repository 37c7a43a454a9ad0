"""Renders NAME_report.md."""

import difflib
import re
from pathlib import Path

import jinja2

from ..probes.candidate import Candidate
from ..rewriters.catalogue import RULES
from ..rewriters.source import Source
from . import wording
from .results import Optimization


def as_text(value: object) -> str:
    """Whatever the user wrote stays text on one line, also in a table."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(str(value).split()))


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def render(result: Optimization, original: Candidate, delivered: Candidate | None, stale: bool) -> str:
    """`stale`: an optimized file of an earlier run lies beside the script."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"text": as_text, "fenced": _fenced, "duration": wording.duration, "size": wording.size}
    final = delivered or original

    def lines(version: Candidate, file: str) -> list[str]:
        return Source(version.content_of(file)).plain_lines if version.has(file) else []

    names = {original.script.name: ("original", "optimized")} | {x: (x, copy) for x, copy in final.copies.items()}
    diffs = (difflib.unified_diff(lines(original, x), lines(final, x), *names[x], lineterm="") for x in names)
    return templates.get_template("report.md.jinja").render(
        result=result,
        profile=result.profile,
        name=original.script.name,
        optimized_name=Path(result.optimized or "").name,
        place=original.place,
        source_line=lambda file, line: "".join(lines(original, file)[line - 1 : line]),
        copies=list(final.copies.values()) if delivered else [],
        stale=stale,
        kernels=next((Path(name).parent for name in (delivered or original).files), None),
        trees=next((name for name in (delivered or original).files if name.endswith(".json")), None),
        wording=wording,
        tradeoffs={rule.name: rule.tradeoff for rule in RULES},
        code="\n".join(lines(final, original.script.name)),
        diff="\n".join(line for diff in diffs for line in diff),
    )
