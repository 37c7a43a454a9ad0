"""The JSON schemas of the output, generated from its types."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from . import SCHEMA_VERSION
from .assistant.status_schema import Status
from .results import Comparison, Optimization, ProfileResult


@dataclass(frozen=True)
class Error:
    """The command ended without a result."""

    verdict: Literal["unverified"]
    faster: Literal[False]
    speedup: None
    projected: Literal[True]
    error: str


_DOCUMENTS: dict[str, Any] = {"status": Status, "result": Optimization | ProfileResult | Comparison | Error}


def schema_of(document: str) -> dict[str, Any]:
    versioned = {"properties": {"schema_version": {"const": SCHEMA_VERSION}}, "required": ["schema_version"]}
    common = {"$schema": "https://json-schema.org/draft/2020-12/schema", "allOf": [versioned]}
    return common | TypeAdapter[Any](_DOCUMENTS[document]).json_schema()
