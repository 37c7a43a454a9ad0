"""A path finder that searches for longer than its paths can save gives way to TensorCircuit's greedy one.

cotengra takes seconds for each network, whatever its size. That pays for wide circuits, and not where
even the full state is small.
"""

import ast

from .evidence import Evidence, Stake
from .patch import Patch
from .program import Program, is_call_of
from .rule import Proposal, Rule

# Beyond this, a poor path can cost more than any search.
MOST_QUBITS = 20
# The greedy search takes the rest.
SHARE = 0.9


def find(program: Program) -> list[ast.Call]:
    """The one choice of a path finder, unless it also asks for information, limits memory or keeps the contractor."""
    calls = [call for call in program.own(ast.Call) if is_call_of(call, "set_contractor")]
    if len(calls) != 1 or not isinstance(program.parents[calls[0]], ast.Expr):
        return []
    options = {keyword.arg for keyword in calls[0].keywords}
    is_plain = options <= {"method", "optimizer", "opt_conf", "preprocessing"}
    is_greedy = any(
        getattr(x, "value", "") == "greedy" for x in [*calls[0].args, *(x.value for x in calls[0].keywords)]
    )
    is_librarys = program.qualified(calls[0].func).startswith("tensorcircuit.")
    return calls if is_librarys and is_plain and not is_greedy else []


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    record = evidence.record
    if record.circuits.qubits > MOST_QUBITS:
        return []
    patch, comment = Patch(evidence.program, call), "# These networks are too small to repay a long search for paths."
    patch.replace(call, f'{patch.source.code(call.func)}("greedy", preprocessing=True)')
    patch.insert_before(evidence.program.statement_of(call), comment)
    stake = Stake(SHARE * record.phases.get("path search", 0.0))
    return [Proposal.of(patch, call, "contraction paths are found greedily", comment, stake)]


RULE = Rule(
    name="quick_paths",
    summary="Drop a long search for contraction paths where the networks are small.",
    tradeoff="If the circuits are later made wide, the greedy paths may be far slower.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
