"""Prints the one JSON document of a command that got `--json`."""

import json
from typing import Any

from .. import SCHEMA_VERSION


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps({"schema_version": SCHEMA_VERSION} | document))
