"""Loads the optimized copy of a module in its place, however it is imported. Its name and `__file__` stay."""

import hashlib
import os
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType


def checksum(content: bytes) -> str:
    # Git and editors change line ends without anybody's editing.
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()[:12]


def use_copies(copies: dict[str, str], script: str = "notebook", *, checksums: dict[str, str]) -> None:
    """Stop if a module has changed since its copy was made. The paths are relative to the script's folder."""
    folder = os.path.dirname(os.path.abspath(script))
    for name, copy in copies.items():
        module = Path(folder, name)
        if not module.is_file() or checksum(module.read_bytes()) != checksums[name]:
            raise SystemExit(
                f"{name} has changed since this script was optimized, and {copy} is a copy of the old version. "
                "Run tc-optimize on the original script again, or run the original."
            )
    paths = {os.path.realpath(os.path.join(folder, name)): os.path.join(folder, copy) for name, copy in copies.items()}
    get_code = SourceFileLoader.get_code

    def get_code_of_copy(loader: SourceFileLoader, name: str) -> CodeType | None:
        copy = paths.get(os.path.realpath(loader.path))
        return get_code(SourceFileLoader(name, copy) if copy else loader, name)

    SourceFileLoader.get_code = get_code_of_copy  # type: ignore[method-assign,assignment]
