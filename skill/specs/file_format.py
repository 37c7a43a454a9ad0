"""The format of a tuning spec, and its reader. See docs/specs.md."""

import fnmatch
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pydantic
from pydantic import BaseModel, ConfigDict, Field

from ...probes.errors import UsageError
from .names import checked_name, checked_trees, checked_winner

VERSION = 1
# Room for thousands of entries.
LARGEST_SPEC_BYTES = 1_000_000

Name = Annotated[str, pydantic.AfterValidator(checked_name)]


@dataclass(frozen=True)
class Circumstances:
    """The hardware and the size of a run."""

    device: str  # as JAX names its kind
    platform: str  # cpu, gpu or tpu
    cores: int
    memory_gb: float
    qubits: int
    depth: int


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Range(_Table):
    min: float = 0
    max: float = float("inf")

    @pydantic.model_validator(mode="after")
    def _rises(self) -> "Range":
        if self.min > self.max:
            raise ValueError("min is above max, so the entry could never apply")
        return self


class Entry(_Table):
    script: str = Field("*", min_length=1)
    device: str | None = Field(None, min_length=1)
    cores: Range | None = None
    memory_gb: Range | None = None
    qubits: Range | None = None
    depth: Range | None = None
    forbid: list[Name] = []
    pin: list[Name] = []
    order: list[Name] = []
    winners: list[Annotated[str, pydantic.AfterValidator(checked_winner)]] | None = None
    trees: Annotated[str, pydantic.AfterValidator(checked_trees)] | None = None  # those of the winners
    fingerprint: str | None = None

    @pydantic.model_validator(mode="after")
    def _agrees_with_itself(self) -> "Entry":
        for name in (name for name in self.forbid if name in self.pin + self.order):
            raise ValueError(f"{name!r} is both forbidden and asked for. Remove one of the two")
        return self

    def is_for(self, script: Path, folder: Path) -> bool:
        """Tell whether the entry is for a script. As in a .gitignore, a pattern with no slash holds in any folder."""
        if "/" not in self.script:
            return fnmatch.fnmatchcase(script.name, self.script)
        path = script if os.path.isabs(self.script) else Path(os.path.relpath(script, folder))
        pattern = self.script.removeprefix("./") + ("*" if self.script.endswith("/") else "")
        # A star does not lead out of the spec's folder.
        is_inside = path.parts.count("..") == pattern.split("/").count("..")
        return is_inside and any(fnmatch.fnmatchcase(path.as_posix(), x) for x in (pattern, pattern.replace("**/", "")))

    def holds_in(self, run: Circumstances | None) -> bool:
        """Check the conditions on hardware and size. Where nothing runs, none of them holds."""
        ranges = {key: limits for key, limits in self if isinstance(limits, Range)}
        if run is None:
            return not (ranges or self.device)
        fits = all(limits.min <= getattr(run, key) <= limits.max for key, limits in ranges.items())
        return fits and bool(fnmatch.filter([run.device.lower(), run.platform], (self.device or "*").lower()))


class Document(_Table):
    version: int = Field(ge=1)
    tuning: list[Entry] = []


def read_text(path: Path) -> str:
    """Read a spec, and keep its byte order mark and its line ends."""
    try:
        if not path.is_file():
            raise UsageError(f"{path} is not a file. Give the path of a tuning spec.")
        if path.stat().st_size > LARGEST_SPEC_BYTES:
            raise UsageError(f"{path} is larger than the limit of {LARGEST_SPEC_BYTES:,} bytes for a tuning spec.")
        return path.read_bytes().decode()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8, which TOML requires. Save it as UTF-8.") from error


def entries_of(text: str, path: Path) -> list[Entry]:
    # With an end to the last line, tomllib gives the number of that line too.
    text = text.removeprefix("\ufeff") + "\n"
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Repair it, or restore an earlier copy.") from error
    if type(version := content.get("version")) is int and version > VERSION:
        raise UsageError(
            f"{path}, line {_line(text, ['version'])}: the spec has version {version}, "
            f"and this tc-optimize reads version {VERSION}. Upgrade tc-optimize."
        )
    try:
        return Document.model_validate(content).tuning
    except pydantic.ValidationError as error:
        raise UsageError(f"{path}, {_explained(error, text)}.") from error


def _explained(error: pydantic.ValidationError, text: str) -> str:
    first = error.errors()[0]
    keys = [key for key in first["loc"] if isinstance(key, str)]
    entry = next((key + 1 for key in first["loc"] if isinstance(key, int)), 0)
    known = ", ".join((Document, Entry, Range)[min(len(keys), 3) - 1].model_fields)
    cause = {
        "extra_forbidden": f"there is no such key. Choose from {known}",
        "model_type": "write it as a table, like { min = 10, max = 20 }",
        "list_type": 'write it as a list, like ["jit"]',
    }.get(first["type"], first["msg"].removeprefix("Value error, "))
    if keys == ["version"]:
        cause = f"begin the file with `version = {VERSION}`"
    elif keys == ["tuning"] and first["type"] != "value_error":
        cause = "begin each entry with [[tuning]]"
    item = [first["input"]] if isinstance(first["input"], str) and isinstance(first["loc"][-1], int) else []
    place = f"line {_line(text, keys + item, entry)}" + (f", entry {entry}" if entry else "")
    return f"{place}, {keys[-1]!r}: {cause}"


def _line(text: str, words: list[str], entry: int = 0) -> int:
    """Find the line by which all words have occurred after an entry's header, since tomllib keeps no positions."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    headers = [found.start() for found in re.finditer(r"\[\[\s*tuning\s*\]\]", text)]
    at = headers[entry - 1] if 0 < entry <= len(headers) else 0
    for word in words:
        if found := re.compile(rf"(?<!\w){re.escape(word)}(?!\w)").search(text, at):
            at = found.start()
    return text.count("\n", 0, at) + 1
