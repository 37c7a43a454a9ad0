"""A script's text, edited in place so that its encoding, line ends and layout stay as they are."""

import ast
import difflib
import io
import itertools
import re
import tokenize
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Located = ast.expr | ast.stmt | ast.keyword | ast.arg


@dataclass(frozen=True)
class Edit:
    """A replacement for text[start:stop]. Its lines end in "\\n", whatever the file's do."""

    start: int
    stop: int
    text: str


def _plain(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


class Source:
    def __init__(self, content: bytes | str) -> None:
        opening = content if isinstance(content, bytes) else b""
        self.encoding = tokenize.detect_encoding(io.BytesIO(opening).readline)[0]
        self.text = content if isinstance(content, str) else content.decode(self.encoding)
        self.lines = io.StringIO(self.text, newline="").readlines()
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        # Nothing may go above the lines that name the interpreter and the encoding.
        self.header = sum(bool(re.match(r"#!|#.*coding[:=]", line)) for line in self.lines[:2])
        newline = re.search(r"\r\n?|\n", self.text)
        self.newline = newline[0] if newline else "\n"

    @property
    def plain_lines(self) -> list[str]:
        return [line.rstrip("\r\n") for line in self.lines]

    def _offset(self, line: int, column: int) -> int:
        # The syntax tree counts columns in UTF-8 bytes.
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def start(self, node: Located) -> int:
        return self._offset(node.lineno, node.col_offset)

    def stop(self, node: Located) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def replacing(self, node: Located, text: str) -> Edit:
        return Edit(self.start(node), self.stop(node), text)

    def indentation(self, statement: ast.stmt) -> str:
        line = self.lines[statement.lineno - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def stands_alone(self, statement: ast.stmt) -> bool:
        """Return whether a statement has its lines to itself, unlike one after a colon or a semicolon."""
        before = self.text[self.starts[statement.lineno - 1] : self.start(statement)]
        after = self.text[self.stop(statement) : self.starts[statement.end_lineno or 0]]
        return not before.strip() and not after.partition("#")[0].strip()

    def span(self, statement: ast.stmt) -> tuple[int, int]:
        """Return the offsets of a statement's whole lines, with its decorators and the comments right above it."""
        line = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
        while line > self.header + 1 and self.lines[line - 2].startswith(self.indentation(statement) + "#"):
            line -= 1
        return self.starts[line - 1], self.starts[statement.end_lineno or 0]

    def _spliced(self, start: int, stop: int, edits: Iterable[Edit], newline: str) -> str:
        parts = []
        inside = [edit for edit in edits if start <= edit.start and edit.stop <= stop]
        for edit in sorted(inside, key=lambda edit: (edit.start, edit.stop)):
            if edit.start >= start:  # otherwise it lies within an edit that was made
                parts += [self.text[start : edit.start], edit.text.replace("\n", newline)]
                start = edit.stop
        return "".join([*parts, self.text[start:stop]])

    def code(self, node: Located, edits: Iterable[Edit] = ()) -> str:
        """Return the text of a node, with those of the edits applied that lie within it."""
        return _plain(self._spliced(self.start(node), self.stop(node), edits, "\n"))

    def block(self, statements: Sequence[ast.stmt], edits: Sequence[Edit] = ()) -> str:
        """Return the text of statements with their comments, moved to the left margin."""
        lines = []
        for statement in statements:
            text = _plain(self._spliced(*self.span(statement), edits, "\n")).rstrip("\n")
            lines += [line.removeprefix(self.indentation(statement)) for line in text.split("\n")]
        return "\n".join(lines)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        return self._spliced(0, len(self.text), edits, self.newline).encode(self.encoding)


def indented(text: str, indentation: str) -> str:
    return "\n".join(indentation + line if line.strip() else "" for line in text.split("\n"))


def overlap(ours: Iterable[Edit], theirs: Sequence[Edit]) -> bool:
    return any(a != b and a.start < b.stop and b.start < a.stop for a in ours for b in theirs)


def original_line(original: bytes, edited: bytes, line: int) -> int:
    """Return the line of the original that corresponds to a line of an edited version."""
    before, after = ([text.strip() for text in Source(content).lines] for content in (original, edited))
    if after[line - 1] and before.count(after[line - 1]) == 1:
        return before.index(after[line - 1]) + 1
    for _, start, stop, edited_start, edited_stop in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if edited_start < line <= edited_stop:
            return max(1, min(start + line - edited_start, stop))
    return line
