"""A few entries of a wide state are contracted with `amplitude`, instead of being read from all of it.

It takes `state()`, `wavefunction()`, `probability()` and `abs(state()) ** 2`, also through variables and plain
functions, where all that the script does with them is to read single entries.

Proved from the source: the state has no other use.

Checked when the script runs: the circuit is a plain `Circuit` of qubits on NumPy or JAX, and the index is an
integer in range. Otherwise the entry is read from the dense state.
"""

import ast

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.program import Program, is_call_of
from ...analysis.state_uses import networks_pay, reads_state, receiver_width, repetitions, saving_of
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule


def _vector(program: Program, call: ast.Call) -> ast.expr:
    """Return the square of the call's modulus if the script takes that, and otherwise the call."""
    modulus = program.parents[call]
    power = program.parents[modulus]
    is_modulus = isinstance(modulus, ast.Call) and is_call_of(modulus, "abs", "absolute") and modulus.args == [call]
    if is_modulus and reads_state(call) and isinstance(power, ast.BinOp) and isinstance(power.op, ast.Pow):
        return power if ast.unparse(power.right) == "2" else call
    return call


def _reads_one_entry(program: Program, use: ast.expr) -> bool:
    outer = program.parents[use]
    is_read = isinstance(outer, ast.Subscript) and outer.value is use and isinstance(outer.ctx, ast.Load)
    return is_read and not isinstance(getattr(outer, "slice", None), ast.Slice | ast.Tuple | ast.List | ast.Compare)


def entries_read(dataflow: Dataflow, call: ast.Call) -> list[ast.expr]:
    return dataflow.final_uses(_vector(dataflow.program, call))


def find(program: Program) -> list[ast.Call]:
    calls = [call for call in program.own(ast.Call) if reads_state(call, "probability")]
    uses = {call: entries_read(dataflow_of(program), call) for call in calls}
    return [call for call in calls if all(_reads_one_entry(program, use) for use in uses[call])]


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, qubits = evidence.program, receiver_width(evidence, call, "Circuit")
    vector = _vector(program, call)
    uses = evidence.dataflow.final_uses(vector)
    # Where a function returns the state, its call stands for the making of it.
    makers: list[ast.AST] = [x for x in program.own(ast.Call) if call in ast.walk(x) or _calls_into(evidence, x, call)]
    if not networks_pay(evidence, qubits, sum(repetitions(evidence, use, makers) for use in uses)):
        return []
    assert isinstance(call.func, ast.Attribute)
    patch = Patch(program, call)
    squared = ", squared=True" if vector is not call or not reads_state(call) else ""
    name = call.func.value.id if isinstance(call.func.value, ast.Name) else patch.fresh("circuit")
    dense = f"lambda {name}: {patch.source.code(vector, [patch.source.replacing(call.func.value, name)])}"
    patch.replace(vector, f"{patch.inline('basis_entries')}({patch.source.code(call.func.value)}, {dense}{squared})")
    comment = "# Only the amplitudes that are read are contracted."
    patch.insert_before(program.statement_of(call), comment)
    change = "single amplitudes are contracted instead of the state"
    return [Proposal.of(patch, call, change, comment, saving_of(evidence, [call], qubits))]


def _calls_into(evidence: Evidence, outer: ast.Call, inner: ast.Call) -> bool:
    facts = evidence.call(inner)
    return bool(facts and evidence.program.site(outer) in facts.callers)


RULE = Rule(
    name="amplitude",
    summary="Contract single amplitudes instead of indexing the state.",
    tradeoff="Each entry that is read is a contraction of its own.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
