"""The published JSON schemas. `python -m tc_optimize.skill.schemas docs/schemas` writes them."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from .options import SCHEMA_VERSION
from .results import Comparison, Optimization, ProfileResult
from .status import Status


@dataclass(frozen=True)
class Error:
    """The command ended without a result."""

    verdict: Literal["unverified"]
    faster: Literal[False]
    speedup: None
    projected: Literal[True]
    error: str


def schemas() -> dict[str, dict[str, Any]]:
    """By file name."""
    common = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "allOf": [{"properties": {"schema_version": {"const": SCHEMA_VERSION}}, "required": ["schema_version"]}],
    }
    result = TypeAdapter[Any](Optimization | ProfileResult | Comparison | Error)
    return {"status.json": common | Status.model_json_schema(), "result.json": common | result.json_schema()}


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], name).write_text(json.dumps(schema, indent=1) + "\n")
