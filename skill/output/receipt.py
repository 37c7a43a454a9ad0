"""A comment in the report that says which files a search verified, so that `apply` can tell if they have changed."""

import contextlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ...probes.project.candidate import Candidate
from .checksums import checksum

_COMMENT = re.compile(rb"(?m)^<!-- For tc-optimize apply: (.*) -->\r?$")


@dataclass(frozen=True)
class Receipt:
    checksums: dict[str, str]  # of the user's files and of their optimized versions, by path from the script's folder
    depth: int  # the packages between the script and the runtime

    def as_comment(self) -> str:
        text = json.dumps(asdict(self)).replace("-", r"\u002d")  # no name may end the comment
        return f"\n<!-- For tc-optimize apply: {text} -->\n"

    @classmethod
    def find(cls, report: Path) -> "Receipt | None":
        with contextlib.suppress(OSError, ValueError, IndexError):
            # The last, since the report quotes the user's code.
            return TypeAdapter(cls).validate_python(json.loads(_COMMENT.findall(report.read_bytes())[-1]))
        return None


def checksum_of(path: Path) -> str:
    """Of a notebook only the code counts, since running it is no edit."""
    if not path.is_file():
        return ""
    return checksum(Candidate.read(path).source if path.suffix == ".ipynb" else path.read_bytes())
