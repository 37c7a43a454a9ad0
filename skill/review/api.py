"""`review`, for Python and for the command line. See docs/review.md."""

import ast
import contextlib
import io
import os
import re
import shlex
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...probes.errors import UsageError
from ...probes.project.candidate import Candidate
from ...rewriters.analysis.program import Program
from ...rewriters.checks.check import Check, Kind
from ...rewriters.checks.registry import CHECKS
from ...rewriters.checks.static_profile import StaticProfile
from ...rewriters.registry import RULES
from ..specs.resolve import link, load, located
from .files import Code, Unreadable, code_of, content_of, files_in
from .git_diff import Baseline, changed_lines

StrPath = str | os.PathLike[str]

_SUPPRESSION = re.compile(r"#\s*tc-optimize:\s*ignore(?P<file>-file)?(?:\s*\[(?P<names>[^\]]*)\]|(?![\w\[-]))")
_RULES = {rule.name: rule for rule in RULES}


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    column: int  # counted from 1, in characters; in a notebook, within the line of its cell
    cell: int | None
    cell_line: int | None
    rule: str
    kind: Kind
    why: str
    change: str
    command: str  # that would measure it


@dataclass(frozen=True)
class Problem:
    """A file, or a cell, that was not reviewed."""

    path: str
    line: int | None
    message: str


@dataclass
class Review:
    files: int = 0  # that were reviewed
    findings: list[Finding] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def _span(node: ast.expr | ast.stmt) -> range:
    """Return a node's lines, or of a loop those of its head."""
    return range(node.lineno, (getattr(node, "iter", node).end_lineno or node.lineno) + 1)


def _suppressions(program: Program) -> Iterator[tuple[int | None, list[str]]]:
    """Yield each ignore comment's line (None for the whole file) and its rule names (none for all)."""
    text = "\n".join(program.source.plain_lines)
    for token in tokenize.generate_tokens(io.StringIO(text).readline) if _SUPPRESSION.search(text) else []:
        if token.type == tokenize.COMMENT and (found := _SUPPRESSION.search(token.string)):
            line = token.start[0] + token.line.lstrip().startswith("#")
            yield None if found["file"] else line, re.findall(r"\w+", found["names"] or "")


def _command(path: Path, check: Check, forecast: StaticProfile, node: ast.AST) -> str:
    def quoted(file: Path) -> str:
        return shlex.quote(f"./{file}" if str(file).startswith("-") else str(file))

    export, script = "", path
    if path.suffix.lower() == ".ipynb":
        script = path.with_name(f"{path.stem}_exported.py")
        export = f"jupytext --output {quoted(script)} {quoted(path)} && "
    # Only the script that is run gets rewritten, so a change in a module has to be made by hand.
    if all(route.nodes("outside") for route in forecast.routes.to(node)):
        return "tc-optimize compare --base HEAD YOUR_SCRIPT.py"
    rules = [_RULES[name] for name in (check.name, *check.alternatives) if name in _RULES]
    if not rules:
        return f"{export}tc-optimize compare {quoted(script)} CHANGED_COPY.py"
    needs_move = forecast.backend not in ("jax", "") and rules[0].needs_jax
    names = (["backend"] if needs_move else []) + [rule.name for rule in rules]
    return f"{export}tc-optimize {quoted(script)} --only {','.join(names)}"


def _findings(path: Path, code: Code, checks: Sequence[Check], lines: set[int] | None) -> list[Finding]:
    program = Program(Candidate(path, code.source))
    forecast, suppressions, found = StaticProfile(program), list(_suppressions(program)), []
    for check in checks:
        ignored = {line for line, names in suppressions if check.name in names or not names}
        for node, why in dict(check.find(forecast)).items() if None not in ignored else []:
            is_ignored = not ignored.isdisjoint([*_span(node), *_span(program.statement_of(node))[:1]])
            if is_ignored or (lines is not None and lines.isdisjoint(_span(node))):
                continue
            column = program.source.start(node) - program.source.starts[node.lineno - 1] + 1
            at, command = code.position(node.lineno), _command(path, check, forecast, node)
            place = str(path), at.line, column, at.cell, at.cell_line
            found.append(Finding(*place, check.name, check.kind, why, check.change, command))
    return sorted(found, key=lambda x: (x.line, x.cell or 0, x.cell_line or 0, x.column))


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's own, as about escapes in strings
            yield
    except SyntaxError as error:
        raise Unreadable(f"{error.msg}. Fix that, so that Python can run it.", error.lineno or None) from error
    except (RecursionError, MemoryError) as error:
        raise Unreadable("It is nested too deeply. Split its longest expression.") from error


def _lines_at(path: Path, content: bytes) -> list[str]:
    with contextlib.suppress(Unreadable), _parsing():
        return code_of(path, content).lines
    return []


def _review_file(path: Path, checks: Sequence[Check], baseline: Baseline | None, result: Review) -> None:
    content = content_of(path)
    with _parsing():
        code = code_of(path, content)
        lines = changed_lines(_lines_at(path, baseline.content(path)), code.lines) if baseline else None
        result.findings += _findings(path, code, checks, lines)
    result.problems += [Problem(str(path), x.line, str(x)) for x in code.broken_cells]
    result.files += 1


def _check_names(only: Sequence[str], skip: Sequence[str]) -> None:
    names = [check.name for check in CHECKS]
    for name in (*only, *(x for x in skip if x not in _RULES)):
        if name not in names:
            raise UsageError(f"review has no check {name!r}. Choose from {', '.join(names)}.")


def review(
    paths: StrPath | Sequence[StrPath],
    *,
    diff: str | None = None,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    spec: Sequence[StrPath] = (),
) -> Review:
    """Find slow code and silent traps in files, folders and notebooks. Nothing is run, and nothing is written."""
    _check_names(only, skip)
    given = [Path(x) for x in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for path in (x for x in given if not os.path.lexists(x)):
        raise UsageError(f"{path} does not exist. Give the paths of scripts, notebooks or folders.")
    result, files = Review(), dict[Path, tuple[Path, Baseline | None]]()

    def note(error: OSError) -> None:
        result.problems.append(Problem(error.filename, None, f"It cannot be read: {error.strerror}."))

    for path in given:
        baseline = None if diff is None else Baseline(diff, path)
        files |= {located(x): (x, baseline) for x in files_in(path, note) if not baseline or baseline.has_changed(x)}
    for path, baseline in files.values():
        tuning = link(load(path, spec), path, only=only, skip=skip)
        checks = [x for x in CHECKS if tuning.selects(x.name) and (x.name in only or not only)]
        try:
            _review_file(path, checks, baseline, result)
        except Unreadable as error:
            result.problems.append(Problem(str(path), error.line, str(error)))
    return result
