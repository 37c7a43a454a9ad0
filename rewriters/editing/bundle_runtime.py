"""Collects the files of `runtime/`, which an optimized script finds in the folder `tc_runtime` beside it."""

import functools
from collections.abc import Mapping
from pathlib import Path

from .. import runtime

PACKAGE = "tc_runtime"
_SUFFIXES = (".py", ".cc", ".h", ".md")


@functools.cache
def runtime_files() -> Mapping[str, bytes]:
    """Return every file of the runtime, by its path from the script's folder."""
    root = Path(runtime.__file__).parent
    paths = sorted(path for path in root.rglob("*") if path.suffix in _SUFFIXES)
    return {f"{PACKAGE}/{path.relative_to(root).as_posix()}": path.read_bytes() for path in paths}
