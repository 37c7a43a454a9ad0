"""Small networks are contracted along TensorCircuit's greedy path, without the script's slow search for a better one.

cotengra takes seconds for each network, whatever its size. That pays for wide circuits, and not where even the full
state is small.

Checked when the script runs: the greedy path of a network makes no tensor of more than 2^24 elements. Any other
network goes to the script's own finder.
"""

import ast

from ...analysis.program import Program
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

# Beyond this, a poor path can cost more than any search.
MOST_QUBITS = 20
# The log2 of the largest tensor on a greedy path that is still taken.
MOST_WIDTH = 24
# The greedy search takes the rest.
FRACTION = 0.9


def find(program: Program) -> list[ast.Call]:
    """Return the one choice of a path finder, unless it asks for information, limits memory or is kept in a name."""
    calls = program.calls("set_contractor")
    if len(calls) != 1 or not isinstance(program.parents[calls[0]], ast.Expr):
        return []
    options = {keyword.arg for keyword in calls[0].keywords}
    is_plain = options <= {"method", "optimizer", "opt_conf", "preprocessing"}
    is_greedy = any(
        getattr(x, "value", "") == "greedy" for x in [*calls[0].args, *(x.value for x in calls[0].keywords)]
    )
    is_librarys = program.qualified(calls[0].func).startswith("tensorcircuit.")
    return calls if is_librarys and is_plain and not is_greedy and "greedy_when_small" not in program.names else []


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    record = evidence.record
    if record.circuits.qubits > MOST_QUBITS:
        return []
    patch, comment = Patch(evidence.program, call), "# Small networks do not repay a long search for paths."
    helper = patch.inline("greedy_when_small")
    patch.insert_after(evidence.program.statement_of(call), f"{comment}\n{helper}(2**{MOST_WIDTH})")
    saving = EstimatedSaving(FRACTION * record.phases.get("path search", 0.0))
    return [Proposal.of(patch, call, "contraction paths are found greedily", comment, saving)]


RULE = Rule(
    name="quick_paths",
    summary="Drop a long search for contraction paths where the networks are small.",
    tradeoff="A network that is too wide for a greedy path is searched twice.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
