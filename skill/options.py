"""What the commands share in reading their options and printing JSON."""

import argparse
import json
import re
from typing import Any, NoReturn

from ..probes.errors import UsageError

SCHEMA_VERSION = 1


class Parser(argparse.ArgumentParser):
    """Leaves out the options that were not given, so that each default stands once, in the Python function."""

    def __init__(self, command: str, description: str, epilog: str = "") -> None:
        super().__init__(
            prog=f"tc-optimize {command}".strip(),
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(i?)b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write it like 500MB or 2GiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "kmgt".index(match[2])))


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps({"schema_version": SCHEMA_VERSION} | document))
