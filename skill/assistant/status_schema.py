"""What `start`, `poll` and `stop` print. Its schema is published, so a field is never renamed or removed."""

import json
import math
from typing import Any, Literal

from pydantic import BaseModel, Field

from .. import SCHEMA_VERSION

# Hosts cut a command's output from 10,000 characters on.
MOST_CHARACTERS = 9_000
DIGITS = 3
# Entries of a list and characters of a text, tried in turn until the document fits.
_LIMITS = ((40, 2000), (20, 500), (12, 300), (6, 300), (3, 300), (1, 200))

State = Literal["running", "finished", "stopped", "died"]


class Figure(BaseModel):
    """Seconds or bytes. `gain` is before over after, and `low` and `high` are its 98% interval."""

    before: float
    after: float
    gain: float
    low: float
    high: float


class Verdict(BaseModel):
    verdict: Literal["equal", "different", "unverified"]
    faster: bool = Field(description="True only if the results are equal and the whole interval shows a gain.")
    speedup: float | None = Field(default=None, description="Of the whole process, imports included.")
    projected: bool = Field(description="True unless both sides ran to the end.")
    headline: str
    notes: list[str] = Field(default=[], description="The reason, and what was approximated or compared only loosely.")
    compared: list[str] = Field(default=[], description="The functions and outputs that agree.")
    unpaired: list[str] = Field(default=[], description="Functions of the original that have no counterpart.")
    figures: dict[Literal["total", "staging", "steady", "memory"], Figure] = {}
    break_even_calls: int | None = None


class Line(BaseModel):
    at: str = Field(description="FILE:LINE")
    function: str
    seconds: float
    mostly: str = Field(description="The phase that takes most of its time.")


class Call(BaseModel):
    at: str = Field(description="FILE:LINE")
    function: str
    calls: int
    seconds: float
    recompilations: int
    causes: list[str] = []


class Diagnosis(BaseModel):
    """Of the original script."""

    bottleneck: Literal["staging", "execution", "memory"]
    finished: bool
    seconds: float
    projected_seconds: float | None = Field(default=None, description="Of a full run, if long loops were cut.")
    peak_bytes: int
    qubits: int
    depth: int
    backend: str
    dtype: str
    phases: dict[str, float]
    lines: list[Line] = []
    calls: list[Call] = []
    xla: list[str] = []


class Idea(BaseModel):
    rule: str
    line: int
    where: str = Field("", description="The line in words, with its module or its notebook's cell.")
    change: str | None = None
    outcome: str = Field(description="Such as kept, reverted, different, withheld, untried or declined.")
    reason: str | None = None


class Status(BaseModel):
    """Fields that are null or empty are left out."""

    schema_version: int = SCHEMA_VERSION
    state: State
    command: str
    seconds: float
    next: str | None = Field(default=None, description="The command that goes on with the run.")
    progress: list[str] = Field(default=[], description="The last lines of its log.")
    exit_code: int | None = Field(default=None, description="Of the command that was run.")
    error: str | None = None
    result: Verdict | None = None
    optimized: str | None = Field(default=None, description="The path of the script that was written.")
    report: str | None = None
    profile: Diagnosis | None = None
    ideas: list[Idea] = Field(default=[], description="Those that were kept come first.")
    other: dict[str, Any] = Field(default={}, description="The --json document of any other command.")
    full_result: str | None = Field(default=None, description="The path of the whole --json document.")
    shortened: bool = Field(default=False, description="Lists or texts were cut to fit; full_result has them all.")


def _cut(value: Any, entries: int | None, characters: int | None) -> Any:
    if isinstance(value, dict):
        return {key: _cut(x, entries, characters) for key, x in value.items() if x not in (None, [], {})}
    if isinstance(value, list):
        return [_cut(x, entries, characters) for x in value[:entries]]
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else str(value)
    if isinstance(value, str) and characters and len(json.dumps(value)) > characters:
        value = value[:characters]
        while len(json.dumps(value)) > characters:  # an escape takes up to twelve characters
            value = value[: len(value) * 9 // 10]
        return f"{value}..."
    return value


def fitted(status: Status) -> str:
    """Shorten a status to one line of ASCII with at most MOST_CHARACTERS, whatever the script."""
    document = status.model_dump()
    whole = _cut(document, None, None)
    attempts = [*((document, limit) for limit in _LIMITS), (document | {"other": {}}, _LIMITS[-1])]
    cuts = (_cut(content, *limit) for content, limit in attempts)
    texts = (json.dumps(cut | {"shortened": cut != whole}, separators=(",", ":")) for cut in cuts)
    return next(text for text in texts if len(text) <= MOST_CHARACTERS)
