"""The contraction trees that tuning specs bring."""

from collections.abc import Sequence
from pathlib import Path

from ..contraction.network import Network, Tree
from ..probes.errors import UsageError
from ..rewriters import tree_files
from .spec_names import is_trees
from .specs import Spec


def check_trees(specs: Sequence[Spec], script: Path) -> None:
    """Fail before the script runs, and so before its hardware and size have shown which entries apply."""
    for spec in specs:
        for number, entry in enumerate(spec.entries, 1):
            if spec.lends_winners or entry.is_for(script, spec.path.parent):
                for name in filter(is_trees, [*entry.pin, *entry.order, entry.trees or ""]):
                    try:
                        tree_files.read(Path(spec.beside(name)))
                    except UsageError as error:
                        remedy = "To do without these trees, take their name out of the spec."
                        raise UsageError(f"{spec.path}, entry {number}: {error} {remedy}") from error


def trees_in(files: Sequence[Path]) -> dict[Network, Tree]:
    """For each network, the earlier file wins."""
    return {network: tree for path in reversed(files) for network, tree in tree_files.read(path).items()}
