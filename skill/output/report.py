"""Renders NAME_report.md and NAME_report.html."""

import difflib
import re
from pathlib import Path
from typing import Any

import jinja2

from ...probes.project.candidate import Candidate
from ...rewriters.editing.bundle_runtime import PACKAGE
from ...rewriters.registry import RULES
from ...rewriters.source_text import Source
from ..results import Optimization
from . import formatting
from .markdown import as_text
from .module_copies import without_copies

SHOWN_CODE = 70


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _lines(version: Candidate, file: str) -> list[str]:
    return Source(version.content_of(file)).plain_lines if version.has(file) else []


def _what_to_do(result: Optimization, delivered: Candidate, depth: int) -> str:
    path = Path(result.optimized or "")
    if path.suffix == ".patch":
        return f"Pass {path.name} to git apply, at the top of your repository."
    name = f"python -m {'.'.join(path.with_suffix('').parts[-depth - 1 :])}" if depth else path.name
    sentences = [f"Run {name} in its place."]
    files = [name for name in delivered.files if not name.startswith(f"{PACKAGE}/")]
    if len(files) < len(delivered.files):
        place = "beside its top-level package" if depth else "beside it"
        sentences.append(f"It needs the folder {PACKAGE} {place}, unless your Python has that package.")
    if files:
        sentences.append(f"It needs the file {' and the file '.join(files)} beside it.")
    if copies := ", ".join(delivered.copies.values()):
        sentences.append(f"It loads {copies} in place of your modules, so make later edits there.")
    return " ".join([*sentences, "To change your own files instead, run tc-optimize apply on the script."])


class Report:
    def __init__(
        self, result: Optimization, original: Candidate, delivered: Candidate | None, stale: bool, depth: int = 0
    ) -> None:
        """`stale` says that an earlier optimized file lies beside the script, and `depth` counts packages, with -m."""
        final, name = delivered or original, original.script.name
        is_patch = (result.optimized or "").endswith(".patch")
        names = {name: ("original", "optimized")} | {x: (x, copy) for x, copy in final.copies.items()}
        if is_patch:
            final, names = without_copies(final, name), {x: (x, x) for x in final.modules}
        diffs = (difflib.unified_diff(_lines(original, x), _lines(final, x), *names[x], lineterm="") for x in names)
        hot_lines = []
        for hot in result.profile.lines:
            code = "".join(_lines(original, hot.file)[hot.line - 1 : hot.line]).strip() or hot.function
            cells = f"{code[:SHOWN_CODE]}..." if len(code) > SHOWN_CODE else code, formatting.duration(hot.seconds)
            hot_lines.append((original.place(hot.file, hot.line), *cells, next(iter(hot.phases))))
        earlier = "The optimized file beside the script is from an earlier run, and was not checked in this one."
        self.facts = {
            "result": result,
            "profile": result.profile,
            "name": name,
            "what_to_do": _what_to_do(result, delivered, depth) if delivered else "",
            "cautions": formatting.cautions(result) + ([earlier] if stale else []),
            "place": original.place,
            "hot_lines": hot_lines,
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
            "duration": formatting.duration,
            "size": formatting.size,
        }
        return templates.get_template(template).render(self.facts, **more)
