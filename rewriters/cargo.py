"""Picks the files of `kernels/` that a script has to carry."""

import ast
import functools
import re
from collections.abc import Mapping
from pathlib import Path

KERNELS = Path(__file__).with_name("kernels")


def folder_for(script: Path) -> str:
    """NAME_kernels, spelled so that an import statement in any encoding can name it."""
    return re.sub(r"\W|^(?=\d)", "_", f"{script.stem}_kernels", flags=re.ASCII)


@functools.cache
def files_for(module: str) -> Mapping[str, bytes]:
    """A kernel, and those that it imports."""
    files: dict[str, bytes] = {}
    waiting = ["__init__", module]
    while waiting:
        if (name := f"{waiting.pop()}.py") not in files:
            files[name] = (KERNELS / name).read_bytes()
            for node in ast.walk(ast.parse(files[name])):
                if isinstance(node, ast.ImportFrom) and node.level:
                    waiting += [node.module] if node.module else [alias.name for alias in node.names]
    return files
