"""Checksums in the outputs, by which a later run can tell that nobody has edited them."""

import json
import re
from typing import Any

from ...rewriters.runtime.module_copies import checksum as checksum

_CHECKSUM_LINE = re.compile(rb"(?m)^(?:#|<!--) Written by tc-optimize, checksum (\w{12})(?: -->)?\s*\Z")
_NOTEBOOK_KEY = "tc_optimize_checksum"


def without_checksum(content: bytes) -> bytes:
    return _CHECKSUM_LINE.sub(b"", content).rstrip(b"\r\n")


def with_checksum(content: bytes, form: str = "# {}", newline: str = "\n") -> bytes:
    """Add the checksum as the last line."""
    content = without_checksum(content) + 2 * newline.encode()
    return content + (form.format(f"Written by tc-optimize, checksum {checksum(content)}") + newline).encode()


def is_unedited(content: bytes) -> bool:
    line = _CHECKSUM_LINE.search(content)
    return line is not None and line[1].decode() == checksum(content[: line.start()])


def _of_cells(document: Any) -> str:
    """Return the checksum of the cells alone, since running a notebook is no edit."""
    return checksum(json.dumps([[cell["cell_type"], "".join(cell["source"])] for cell in document["cells"]]).encode())


def notebook_with_checksum(document: dict[str, Any]) -> bytes:
    """Return the notebook with its checksum, laid out as Jupyter saves it."""
    document = document | {"metadata": document["metadata"] | {_NOTEBOOK_KEY: _of_cells(document)}}
    return (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def is_unedited_notebook(content: bytes) -> bool:
    try:
        document = json.loads(content)
        return bool(document["metadata"][_NOTEBOOK_KEY] == _of_cells(document))
    except (ValueError, KeyError, TypeError):
        return False
