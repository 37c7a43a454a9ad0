"""`tc-optimize paths`."""

import math
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..probes.errors import UsageError
from .options import Parser, print_json, size

if TYPE_CHECKING:
    from ..contraction.network import Network, Tree

DEFAULT_BUDGET = 600.0


def _parser() -> Parser:
    description = "Searches contraction trees and slices for a script's networks, without contracting them."
    parser = Parser("paths", description, "Arguments after -- go to the script.")
    parser.add_argument("script", type=Path, help="the Python script")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="time for the whole command (default 600)")
    parser.add_argument("--calls", type=int, metavar="N", help="contractions of each network that you expect")
    parser.add_argument("--max-memory", type=size, metavar="SIZE", help="slice to fit this limit, like 8GB")
    parser.add_argument("--save", action="store_true", help="add the best trees to NAME_trees.json")
    parser.add_argument("--force", action="store_true", help="replace a NAME_trees.json that you have edited")
    parser.add_argument("--ray", metavar="ADDRESS", help="spread the search over this Ray cluster")
    parser.add_argument("--allow-network", action="store_true", help="let the script connect")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.set_defaults(budget=DEFAULT_BUDGET, calls=None, max_memory=None, ray=None)
    parser.set_defaults(save=False, force=False, allow_network=False)
    return parser


def _trees_to_keep(path: Path, force: bool) -> "dict[Network, Tree]":
    from ..rewriters import tree_files

    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written. Copy the script elsewhere, or leave out --save.")
    if path.exists() and tree_files.is_unedited(path.read_bytes()):
        return tree_files.read(path)
    if path.exists() and not force:
        raise UsageError(f"{path} has edits that would be lost. Rename it, or pass --force to replace it.")
    return {}


def _save(path: Path, trees: "dict[Network, Tree]", force: bool) -> None:
    from ..rewriters import tree_files

    try:
        with tempfile.TemporaryDirectory(prefix=".tc-optimize-", dir=path.parent) as folder:
            (draft := Path(folder, "trees")).write_bytes(tree_files.dumps(_trees_to_keep(path, force) | trees))
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Make room, and run again.") from error


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    options = _parser().parse_args(words)
    for name in ("budget", "calls", "max_memory"):
        if (value := getattr(options, name)) is not None and not 0 < value < math.inf:
            raise UsageError(f"--{name.replace('_', '-')} must be a number above zero, and is {value}.")

    from ..probes.candidate import Candidate
    from ..probes.trials import Runner
    from ..rewriters.tree_files import name_for
    from . import paths_table, terminal
    from .paths import paths

    script = Candidate.read(options.script)
    file = options.script.with_name(name_for(options.script))
    if options.save:
        _trees_to_keep(file, options.force)  # fail before the search, not after it
    with (
        terminal.progress() as say,
        Runner.open(script_args, options.budget, options.allow_network, ray=options.ray) as runner,
    ):
        result = paths(runner, script, options.calls, options.max_memory, say)
    if not as_json:
        paths_table.show(result)
    if is_saved := bool(options.save and result.networks):
        _save(file, {one.captured.network: one.best.tree for one in result.networks}, options.force)
    if as_json:
        print_json(
            {"script": str(options.script), "saved": str(file) if is_saved else None} | paths_table.document(result)
        )
    elif is_saved:
        print(f"Wrote {file}")
    return 0
