"""The two tools that Claude may call, and how its edits become a proposal."""

import ast
import dataclasses
import inspect
import itertools
import re

from anthropic.types import ToolParam
from pydantic import BaseModel, Field

from ...probes.project.candidate import LARGEST_SCRIPT_BYTES, Candidate
from ...rewriters.profile_view import EstimatedSaving
from ...rewriters.rule import Proposal
from ...rewriters.source_text import Edit, Source

LONGEST_SUMMARY = 200


class Unusable(Exception):
    """A call that cannot be carried out. Claude is told why."""


class ReadModule(BaseModel):
    """Returns the source of one of the script's own modules. Only those listed under `modules` can be read."""

    path: str = Field(description="Exactly as listed.")


class Replacement(BaseModel):
    old: str = Field(min_length=1, description="Text that occurs exactly once in the current script.")
    new: str


class ProposeEdit(BaseModel):
    """Tests one idea: applies all the edits to the current script, verifies the results and times it against the
    current script. Returns the outcome, its reason and the A/B figures. Only the outcome `kept` changes the current
    script."""

    summary: str = Field(description="What changes and why that is faster, in one short sentence without figures.")
    edits: list[Replacement] = Field(min_length=1, description="They may not overlap.")

    @property
    def change(self) -> str:
        """The summary as one line, fit for a comment, a table and a terminal."""
        printable = "".join(character if character.isprintable() else " " for character in self.summary)
        return " ".join(printable.split())[:LONGEST_SUMMARY].rstrip(". ") or "an edit"


TOOLS: list[ToolParam] = [
    {"name": name, "description": inspect.getdoc(tool) or "", "input_schema": tool.model_json_schema()}
    for name, tool in (("read_module", ReadModule), ("propose_edit", ProposeEdit))
]


def _located(source: Source, replacement: Replacement, number: int) -> Edit:
    """Locate an edit in the source. Claude sees and writes every line end as a line feed."""
    old, new = (re.split(r"\r\n?|\n", text) for text in (replacement.old, replacement.new))
    pattern = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, old))
    spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", source.text)]
    if len(spans) != 1:
        found = f"matches {len(spans)} places" if spans else "matches nothing"
        raise Unusable(f"edit {number} {found} in the current script, and must match exactly one")
    return Edit(*spans[0], "\n".join(new))


def _edited(parent: Candidate, edits: list[Edit]) -> bytes:
    source = Source(parent.source)
    if any(a.stop > b.start for a, b in itertools.pairwise(sorted(edits, key=lambda edit: edit.start))):
        raise Unusable("two edits overlap")
    try:
        content = source.edited(edits)
        if len(content) > LARGEST_SCRIPT_BYTES:
            raise Unusable(f"the script would be larger than {LARGEST_SCRIPT_BYTES:,} bytes")
        compile(content, parent.script.name, "exec", dont_inherit=True)
        is_same = ast.unparse(ast.parse(content)) == ast.unparse(ast.parse(parent.source))
    except UnicodeEncodeError as error:
        raise Unusable(f"the script's encoding, {source.encoding}, lacks {error.object[error.start]!a}") from error
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:  # the last two: nested too deeply
        raise Unusable(f"the edited script does not compile: {error}") from error
    if Source(content).encoding != source.encoding:
        raise Unusable("the edits change the script's encoding")
    if is_same:
        raise Unusable("the edits change no code")
    return content


def _commented(content: bytes, offset: int, comment: str) -> str:
    """Put the comment above the top-level statement at an offset."""
    source = Source(content)
    statements = [x for x in ast.parse(content).body if source.stop(x) > offset and source.stands_alone(x)]
    # In the first two lines, Python could take a comment for the name of an encoding.
    starts = (source.span(x)[0] for x in statements)
    at = next((start for start in starts if start >= source.starts[:3][-1]), None)
    text = source.text if at is None else f"{source.text[:at]}{comment}\n{source.text[at:]}"
    return re.sub(r"\r\n?", "\n", text)


def unchanged(parent: Candidate, call: ProposeEdit) -> Proposal:
    """Make an empty proposal, to record edits that could not be applied."""
    return Proposal(parent, (), {}, "", 1, call.change, call.change, "", EstimatedSaving())


def proposal_of(parent: Candidate, call: ProposeEdit) -> Proposal:
    source = Source(parent.source)
    edits = [_located(source, replacement, number) for number, replacement in enumerate(call.edits, 1)]
    content = _edited(parent, edits)
    largest = max(edits, key=lambda edit: len(edit.text) + edit.stop - edit.start)
    moved = sum(
        len(x.text.replace("\n", source.newline)) - (x.stop - x.start) for x in edits if x.start < largest.start
    )
    spelled = call.change.encode(source.encoding, "replace").decode(source.encoding)
    comment = f"# Proposed by Claude: {spelled}."
    whole = Edit(0, len(source.text), _commented(content, largest.start + moved, comment))
    line = sum(start <= largest.start for start in source.starts)
    return dataclasses.replace(unchanged(parent, call), edits=(whole,), line=line, comment=comment)
