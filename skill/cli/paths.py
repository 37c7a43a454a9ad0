"""Runs `tc-optimize paths`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from ...contraction.network import Network, Tree
from ...probes.errors import UsageError
from ...rewriters.rules.contraction import _tree_file
from ..api import read_script
from ..options import Options
from ..trees import table
from ..trees.search_script import paths
from . import console
from .json_output import print_json


def _trees_to_keep(path: Path, force: bool) -> dict[Network, Tree]:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written. Copy the script elsewhere, or leave out --save.")
    if path.exists() and _tree_file.is_unedited(path.read_bytes()):
        return _tree_file.read(path)
    if path.exists() and not force:
        raise UsageError(f"{path} has edits that would be lost. Rename it, or pass --force to replace it.")
    return {}


def _save(path: Path, trees: dict[Network, Tree], force: bool) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".tc-optimize-", dir=path.parent) as folder:
            (draft := Path(folder, "trees")).write_bytes(_tree_file.dumps(_trees_to_keep(path, force) | trees))
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Make room, and run again.") from error


def run(args: list[str], as_json: bool, script: str, save: bool = False, force: bool = False, **given: Any) -> None:
    options = Options(args=args, **given)
    candidate = read_script(path := options.path_of(script))
    file = path.with_name(_tree_file.name_for(path))
    if save:
        _trees_to_keep(file, force)  # fail before the search, not after it
    with console.progress() as say, options.runner(say) as runner:
        result = paths(runner, candidate, options.calls, options.max_memory, say)
    if not as_json:
        table.show(result)
    if is_saved := bool(save and result.networks):
        _save(file, {one.captured.network: one.best.tree for one in result.networks}, force)
    if as_json:
        print_json({"script": str(path), "saved": str(file) if is_saved else None} | table.document(result))
    elif is_saved:
        print(f"Wrote {file}")
