"""A review as text, as SARIF 2.1.0 and as GitHub's annotations."""

import importlib.metadata
import itertools
import json
import os
import urllib.parse
from pathlib import Path
from typing import Any

from ...probes.project.git_checkout import repository_of
from ...rewriters.checks.registry import CHECKS
from ..output.markdown import as_text as escaped_markdown
from ..specs.resolve import located
from .api import Finding, Problem, Review

SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# For one step, GitHub shows so many warnings and so many errors, and drops a job summary of more than 1 MiB.
SHOWN_ANNOTATIONS = 10
SUMMARY_BYTES = 900_000


def _printable(text: str) -> str:
    """Escape the line ends and terminal codes that a file's name may hold."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def _summary(result: Review) -> str:
    unread = f" {_counted(len(result.problems), 'problem')} with reading." if result.problems else ""
    unmeasured = " Nothing was run, so no gain is known until it is measured." if result.findings else ""
    found = f"{_counted(len(result.findings), 'finding')} in {_counted(result.files, 'file')}."
    return found.capitalize() + unread + unmeasured


def _advice(finding: Finding) -> list[str]:
    return [f"Change: {finding.change}", f"Measure: {_printable(finding.command)}"]


def as_text(result: Review) -> str:
    lines = []
    for x in result.findings:
        place = f"cell {x.cell}:{x.cell_line}" if x.cell else x.line
        lines.append(f"{_printable(x.path)}:{place}:{x.column}: {x.kind} [{x.rule}] {x.why}")
        lines += [f"    {line}" for line in _advice(x)]
    for problem in result.problems:
        line = f":{problem.line}" if problem.line else ""
        lines.append(_printable(f"{problem.path}{line}: not reviewed: {problem.message}"))
    return "\n".join([*lines, _summary(result)])


def _in_repository(name: str) -> Path:
    """Return the path from the top of the repository, as GitHub wants it."""
    path = located(Path(name))
    root = repository_of(path) or Path.cwd()
    return path.relative_to(root) if path.is_relative_to(root) else path


def _message(finding: Finding) -> str:
    cell = f"Cell {finding.cell}, line {finding.cell_line}: " if finding.cell else ""
    return "\n".join([cell + finding.why, *_advice(finding)])


def _region(found: Finding | Problem) -> dict[str, int]:
    """Give a finding's place. That in a notebook has no column, since a cell's columns are not the file's."""
    column = {"startColumn": found.column} if isinstance(found, Finding) and not found.cell else {}
    return {"startLine": found.line or 1} | column


def _annotation(level: str, found: Finding | Problem, title: str, message: str) -> str:
    def escaped(text: object, also: str = "") -> str:
        return "".join(f"%{ord(x):02X}" if x in "%\r\n" + also else x for x in str(text))

    region = _region(found)
    settings = {"file": _in_repository(found.path).as_posix(), "line": region["startLine"]}
    settings |= {"col": region.get("startColumn"), "title": title}
    listed = ",".join(f"{key}={escaped(value, ':,')}" for key, value in settings.items() if value)
    return f"::{level} {listed}::{escaped(message)}"


def as_annotations(result: Review) -> str:
    lines = [_annotation("warning", x, f"tc-optimize {x.rule}", _message(x)) for x in result.findings]
    lines += [_annotation("error", x, "tc-optimize did not review this", x.message) for x in result.problems]
    return "\n".join([*lines, _summary(result)])


def as_job_summary(result: Review) -> str:
    """Return a table of everything in Markdown, if GitHub would not show all annotations, and else nothing."""
    if max(len(result.findings), len(result.problems)) <= SHOWN_ANNOTATIONS:
        return ""

    def row(found: Finding | Problem, *cells: str) -> str:
        place = f"{_in_repository(found.path).as_posix()}:{found.line or 1}"
        return f"| {' | '.join(escaped_markdown(_printable(cell)) for cell in (place, *cells))} |"

    rows = [row(x, x.rule, x.why, x.change) for x in result.findings]
    rows += [row(x, "not reviewed", x.message, "") for x in result.problems]
    sizes = itertools.accumulate(len(line.encode()) + 1 for line in rows)
    shown = [line for line, size in zip(rows, sizes, strict=True) if size < SUMMARY_BYTES]
    rest = [f"\nThe step's log has {len(rows) - len(shown):,} more."] if shown != rows else []
    head = ["### tc-optimize review", "", _summary(result), "", "| Place | Rule | Why | Change |", "|---|---|---|---|"]
    return "\n".join([*head, *shown, *rest, "", ""])


def _locations(found: Finding | Problem) -> list[dict[str, Any]]:
    path = _in_repository(found.path)
    uri = path.as_uri() if path.is_absolute() else urllib.parse.quote(os.fsencode(path.as_posix()))
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": _region(found)}}]


def _sarif_text(text: str) -> dict[str, str]:
    """Escape square brackets, which SARIF takes for a link."""
    return {"text": text.replace("[", r"\[").replace("]", r"\]")}


def as_sarif(result: Review) -> str:
    rules = [
        {
            "id": check.name,
            "shortDescription": {"text": check.summary},
            "fullDescription": {"text": f"{check.summary} {check.change}"},
            "help": {"text": f"{check.change} To keep the code, add `# tc-optimize: ignore[{check.name}]`."},
            "properties": {"tags": ["performance" if check.kind == "slow" else "correctness"]},
        }
        for check in CHECKS
    ]
    results = [
        {
            "ruleId": x.rule,
            "ruleIndex": [check.name for check in CHECKS].index(x.rule),
            "level": "warning",
            "message": _sarif_text(_message(x)),
            "locations": _locations(x),
        }
        for x in result.findings
    ]
    problems = [
        {"level": "error", "message": _sarif_text(x.message), "locations": _locations(x)} for x in result.problems
    ]
    run = {
        "tool": {
            "driver": {"name": "tc-optimize", "version": importlib.metadata.version("tc-optimize"), "rules": rules}
        },
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": problems}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return json.dumps({"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)
