"""One line gives TensorCircuit a better path finder, for networks that keep changing.

It searches whenever the script contracts a network, so it pays only where the default path is wide. `omeco` is
TensorCircuit's own setting, the same as "omeco-16-32": 16 trials of 32 sweeps. `omeco-2-16` searches a sixteenth as
long. `cotengra` remembers the path of each network that it has seen.

Nothing is assumed of the networks, since every path gives the same result.
"""

import ast
from collections.abc import Iterator

from ....contraction.search import unavailable
from ...analysis.library_model import CONTRACTOR_SETTERS
from ...analysis.program import Program
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from .saved_tree import find as find_import
from .saved_tree import saving_of, start_of_work

# Below this width, a contraction takes less time than a search.
LEAST_WIDTH = 22
# Of what a saved tree might save, which is therefore tried first.
FRACTION = 0.6

VARIANTS = "omeco-2-16", "omeco", "cotengra"
_COTENGRA = 'ReusableHyperOptimizer(methods=["greedy"], minimize="combo", max_repeats=16, parallel=False)'


def find(program: Program) -> list[ast.stmt]:
    """Return the import of TensorCircuit, unless the script chooses its own contractor."""
    return [] if program.calls(*CONTRACTOR_SETTERS) else find_import(program)


def rewrite(place: ast.stmt, evidence: Evidence) -> Iterator[Proposal]:
    if evidence.record.contractions.width < LEAST_WIDTH:
        return
    start, remedy = start_of_work(place, evidence), unavailable().get("omeco")
    for variant in ["cotengra"] if remedy else VARIANTS:
        patch, comment = Patch(evidence.program, start), "# A better contraction path is searched for each network."
        setter, arguments = f"{patch.module('tensorcircuit')}.set_contractor", f'"{variant}"'
        if variant == "cotengra":
            arguments = f'"custom", optimizer={patch.module("cotengra")}.{_COTENGRA}, preprocessing=True'
        patch.insert_before(start, f"{comment}\n{setter}({arguments})")
        saving = saving_of(evidence).times(0, FRACTION, FRACTION)
        yield Proposal.of(patch, place, f"{variant} searches the contraction paths", comment, saving, variant)
    if remedy:
        raise Declined(f"omeco is not installed. {remedy}")


RULE = Rule(
    name="contractor",
    summary="Set a better path finder, in one line.",
    tradeoff="The script needs that library, searches in every run, and may find another path each time.",
    find=find,
    rewrite=rewrite,
    variants=VARIANTS,
    needs_jax=False,
)
