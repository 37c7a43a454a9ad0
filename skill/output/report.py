"""Renders NAME_report.md and NAME_report.html."""

import difflib
import re
from pathlib import Path
from typing import Any

import jinja2

from ...probes.profiling.profile import Profile
from ...probes.project.candidate import Candidate
from ...rewriters.registry import RULES
from ...rewriters.source_text import Source
from ..results import Optimization
from . import first_screen, formatting
from .markdown import as_text
from .module_copies import without_copies

SHOWN_CODE = 70


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _lines(version: Candidate, file: str) -> list[str]:
    return Source(version.content_of(file)).plain_lines if version.has(file) else []


def _inline_code(code: str) -> str:
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{' '.join(code.splitlines())}{fence}"


def _hot_lines(profile: Profile, version: Candidate) -> list[tuple[str, str, str, str]]:
    """Tabulate each line's place, its source, its time, and the phase that has most of it."""
    rows = []
    for hot in profile.lines:
        code = "".join(_lines(version, hot.file)[hot.line - 1 : hot.line]).strip() or hot.function
        cells = f"{code[:SHOWN_CODE]}..." if len(code) > SHOWN_CODE else code, formatting.duration(hot.seconds)
        rows.append((version.place(hot.file, hot.line), *cells, next(iter(hot.phases))))
    return rows


class Report:
    def __init__(
        self,
        result: Optimization,
        original: Candidate,
        delivered: Candidate | None,
        stale: bool,
        best: Candidate | None = None,
    ) -> None:
        """`stale` says that an earlier output lies beside the script. `best` is the version that `remaining` is of."""
        final, name = delivered or original, original.script.name
        is_patch = (result.optimized or "").endswith(".patch")
        names = {name: ("original", "optimized")} | {x: (x, copy) for x, copy in final.copies.items()}
        if is_patch:
            final, names = without_copies(final, name), {x: (x, x) for x in final.modules}
        diffs = (difflib.unified_diff(_lines(original, x), _lines(final, x), *names[x], lineterm="") for x in names)
        # Without line numbers, since the delivered file has more comments than the version that was profiled.
        # In the few iterations of a capped run, the slowest lines would be those of the set-up.
        remaining = []
        if result.remaining and best and not result.remaining.capped:
            remaining = [row[1:] for row in _hot_lines(result.remaining, best)]
        earlier = "The optimized file beside the script is from an earlier run, and was not checked in this one."
        self.facts = {
            "result": result,
            "profile": result.profile,
            "name": name,
            "answers": first_screen.answers(result),
            "cautions": formatting.cautions(result) + ([earlier] if stale else []),
            "place": original.place,
            "hot_lines": _hot_lines(result.profile, original),
            "remaining_lines": remaining,
            "wording": formatting,
            "tradeoffs": {rule.name: rule.tradeoff for rule in RULES},
            "code": [] if is_patch else _lines(final, name),
            "diff": [line for diff in diffs for line in diff],
        }

    def markdown(self) -> str:
        return self._rendered("report.md.jinja")

    def html(self) -> str:
        from . import charts

        return self._rendered("report.html.jinja", charts=charts)

    def _rendered(self, template: str, **more: Any) -> str:
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=jinja2.select_autoescape(["html.jinja"]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {
            "text": as_text,
            "fenced": _fenced,
            "inline_code": _inline_code,
            "duration": formatting.duration,
            "size": formatting.size,
        }
        return templates.get_template(template).render(self.facts, **more)
