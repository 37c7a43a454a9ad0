"""Reads and writes NAME_trees.json. The format is in docs/trees.md."""

import codecs
import hashlib
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path

from ..contraction.costs import cost_of
from ..contraction.network import Network, Tree
from ..probes.errors import UsageError
from .kernels import tree_file

_SEAL = re.compile(rb'\s*"checksum": "(\w{12})"\s*}\s*\Z')


def name_for(script: Path) -> str:
    return f"{script.stem}_trees.json"


def read(path: Path, content: bytes | None = None) -> dict[Network, Tree]:
    """Raises UsageError, with the file and the place of a fault."""
    try:
        entries = tree_file.load(path) if content is None else tree_file.parse(content, path)
    except tree_file.DamagedTrees as error:
        raise UsageError(str(error)) from error
    return {Network(*shape): Tree(tuple((a, b) for a, b in x.steps), x.sliced) for shape, x in entries.items()}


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


def dumps(trees: Mapping[Network, Tree]) -> bytes:
    """One line for each network."""
    networks = ",".join(f"\n    {_entry(network, tree)}" for network, tree in trees.items())
    body = f'{{\n  "format": "{tree_file.FORMAT}",\n  "version": {tree_file.VERSION},\n  "networks": [{networks}\n  ],'
    return f'{body}\n  "checksum": "{_checksum(body.encode())}"\n}}\n'.encode()


def is_unedited(content: bytes) -> bool:
    seal = _SEAL.search(content)
    return seal is not None and seal[1].decode() == _checksum(content[: seal.start()])


def beside(script: Path) -> dict[Network, Tree]:
    """What `paths --save` or an earlier run has left there. An edited file is one that --force will replace."""
    path = script.with_name(name_for(script))
    return read(path) if path.is_file() and is_unedited(path.read_bytes()) else {}
