"""Reads and writes NAME_trees.json. The format is in docs/trees.md."""

import codecs
import hashlib
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path

from ....contraction.costs import cost_of
from ....contraction.network import Network, Tree
from ....probes.errors import UsageError
from ...runtime.trees import file_format

_CHECKSUM = re.compile(rb'\s*"checksum": "(\w{12})"\s*}\s*\Z')


def name_for(script: Path) -> str:
    return f"{script.stem}_trees.json"


def read(path: Path, content: bytes | None = None) -> dict[Network, Tree]:
    """Return the trees of a file. A fault raises UsageError, which names the file and the place."""
    try:
        entries = file_format.load(path) if content is None else file_format.parse(content, path)
    except file_format.DamagedTrees as error:
        raise UsageError(str(error)) from error
    return {Network(*shape): Tree(tuple((a, b) for a, b in x.steps), x.sliced) for shape, x in entries.trees.items()}


def _entry(network: Network, tree: Tree) -> str:
    cost = cost_of(network, tree)
    note = (
        f"{len(network.inputs)} tensors, log10 FLOPs {math.log10(max(1, cost.flops)):.2f}, "
        f"log2 largest tensor {math.log2(cost.largest):.0f}, slices {cost.slices}"
    )
    return json.dumps({"note": note} | vars(network) | vars(tree), separators=(",", ":"))


def _checksum(content: bytes) -> str:
    # Git and editors change line ends and add a BOM without anybody's editing.
    return hashlib.sha256(b"".join(content.removeprefix(codecs.BOM_UTF8).split())).hexdigest()[:12]


def dumps(trees: Mapping[Network, Tree], max_memory: int | None = None) -> bytes:
    """Return the content of a file of trees, with one line for each network."""
    networks = ",".join(f"\n    {_entry(network, tree)}" for network, tree in trees.items())
    settings = {"format": file_format.FORMAT, "version": file_format.VERSION, "max_memory": max_memory}
    head = "".join(f'\n  "{key}": {json.dumps(value)},' for key, value in settings.items() if value)
    body = f'{{{head}\n  "networks": [{networks}\n  ],'
    return f'{body}\n  "checksum": "{_checksum(body.encode())}"\n}}\n'.encode()


def is_unedited(content: bytes) -> bool:
    checksum = _CHECKSUM.search(content)
    return checksum is not None and checksum[1].decode() == _checksum(content[: checksum.start()])


def beside(script: Path) -> dict[Network, Tree]:
    """Return the trees that `paths --save` or an earlier run has left beside a script, unless they were edited."""
    path = script.with_name(name_for(script))
    return read(path) if path.is_file() and is_unedited(path.read_bytes()) else {}
