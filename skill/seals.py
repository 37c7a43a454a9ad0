"""Checksums in the outputs, by which a later run can tell that nobody has edited them."""

import hashlib
import json
import re
from typing import Any

_SEAL = re.compile(rb"(?m)^(?:#|<!--) Written by tc-optimize, checksum (\w{12})(?: -->)?\s*\Z")
_NOTEBOOK_KEY = "tc_optimize_checksum"


def _checksum(content: bytes) -> str:
    # Git and editors change line ends without anybody's editing.
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()[:12]


def unsealed(content: bytes) -> bytes:
    return _SEAL.sub(b"", content).rstrip(b"\r\n")


def sealed(content: bytes, form: str = "# {}", newline: str = "\n") -> bytes:
    """With the checksum as its last line."""
    content = unsealed(content) + 2 * newline.encode()
    return content + (form.format(f"Written by tc-optimize, checksum {_checksum(content)}") + newline).encode()


def is_unedited(content: bytes) -> bool:
    seal = _SEAL.search(content)
    return seal is not None and seal[1].decode() == _checksum(content[: seal.start()])


def _of_cells(document: Any) -> str:
    """Running a notebook is no edit."""
    return _checksum(json.dumps([[cell["cell_type"], "".join(cell["source"])] for cell in document["cells"]]).encode())


def sealed_notebook(document: dict[str, Any]) -> bytes:
    """Laid out as Jupyter saves it."""
    document = document | {"metadata": document["metadata"] | {_NOTEBOOK_KEY: _of_cells(document)}}
    return (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def is_unedited_notebook(content: bytes) -> bool:
    try:
        document = json.loads(content)
        return bool(document["metadata"][_NOTEBOOK_KEY] == _of_cells(document))
    except (ValueError, KeyError, TypeError):
        return False
