"""Reads a trial's plan, and writes its record."""

import json
from pathlib import Path
from typing import Any

from .protocol import Cap, ReplayRequest, Site, TrialPlan


def read_fields(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes()))


def write_fields(path: Path, fields: dict[str, Any]) -> None:
    """Write JSON whole or not at all. The script's sizes and indices may be NumPy's numbers."""
    (draft := path.with_suffix(".draft")).write_text(json.dumps(fields, default=lambda number: number.item()))
    draft.replace(path)


def load_plan(path: str) -> TrialPlan:
    fields = read_fields(Path(path))
    fields["caps"] = [Cap(**cap | {"site": Site(**cap["site"])}) for cap in fields["caps"]]
    fields["replays"] = [ReplayRequest(**request) for request in fields["replays"]]
    fields["measured_call"] = fields["measured_call"] and Site(**fields["measured_call"])
    return TrialPlan(**fields)
