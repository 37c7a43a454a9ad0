"""Lays a script and its own modules end to end, so that the rules read and edit them as one text."""

import ast
import bisect
import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..probes.harness.protocol import Record, Site
from ..probes.project.candidate import Candidate
from .source_text import Edit, Source


@dataclass(frozen=True, eq=False)
class Part:
    """One file within the concatenated text."""

    file: str
    source: Source
    lines_before: int
    start: int


class Layout:
    def __init__(self, candidate: Candidate, modules: Sequence[str] = ()) -> None:
        """The modules come first, in the order given, as if they ran before the script."""
        self.candidate = candidate
        self.parts: list[Part] = []
        text, lines = "", 0
        for file in [*modules, candidate.script.name]:
            content = candidate.content_of(file)
            source = Source(content + (b"\n" if file in modules and not content.endswith((b"\n", b"\r")) else b""))
            self.parts.append(Part(file, source, lines, len(text)))
            # A blank line, so that a comment that ends a file is not taken for part of the next.
            text, lines = (
                text + source.text + (source.newline if file in modules else ""),
                lines + len(source.lines) + 1,
            )
        self.source = Source(text) if modules else self.script.source

    @property
    def script(self) -> Part:
        return self.parts[-1]

    def part_at(self, line: int) -> Part:
        return self.parts[max(0, bisect.bisect_left(self.parts, line, key=lambda part: part.lines_before) - 1)]

    def part_of(self, node: ast.AST) -> Part:
        return self.part_at(node.lineno) if hasattr(node, "lineno") else self.script

    def part_holding(self, edit: Edit) -> Part:
        return self.parts[bisect.bisect_right(self.parts, edit.start, key=lambda part: part.start) - 1]

    def tree_of(self, part: Part) -> ast.Module:
        return ast.increment_lineno(self.candidate.tree_of(part.file), part.lines_before)

    def place(self, line: int) -> tuple[str, int]:
        """Return the file that holds a line of the concatenated text, and the line's number there."""
        part = self.part_at(line)
        return part.file, line - part.lines_before

    def with_file_names(self, sentence: str) -> str:
        """Replace each "line N" of the concatenated text in a sentence by the place in the user's files."""
        return re.sub(r"\bline (\d+)", lambda match: self.candidate.place(*self.place(int(match[1]))), sentence)

    def edited(self, edits: Iterable[Edit]) -> Candidate:
        by_part: dict[Part, list[Edit]] = {}
        for edit in edits:
            part = self.part_holding(edit)
            stop = min(edit.stop - part.start, len(part.source.text))
            by_part.setdefault(part, []).append(Edit(edit.start - part.start, stop, edit.text))
        return self.candidate.with_contents({part.file: part.source.edited(own) for part, own in by_part.items()})

    def seen(self, record: Record) -> Record:
        """Return a profile whose sites refer to the concatenated text."""
        if len(self.parts) == 1:
            return record
        shifts = {part.file: part.lines_before for part in self.parts}

        def moved(value: Any) -> Any:
            if isinstance(value, Site) and (shift := shifts.get(value.file)) is not None:
                end = value.end_line and value.end_line + shift
                return Site(self.script.file, value.line + shift, value.column, end, value.end_column)
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                return dataclasses.replace(value, **{name: moved(x) for name, x in vars(value).items()})
            return list(map(moved, value)) if isinstance(value, list) else value

        shifted: Record = moved(dataclasses.replace(record, items=[], replays=[]))
        return dataclasses.replace(shifted, items=record.items, replays=record.replays)
