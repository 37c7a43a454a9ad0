"""A few entries of a wide state are contracted with `amplitude`, instead of being read from all of it.

It takes `state()`, `wavefunction()`, `probability()` and `abs(state()) ** 2`, also through variables
and plain functions, where all that the script does with them is to read single entries.
"""

import ast

from .dense_states import final_uses, networks_pay, reads_state, receiver_width, repetitions, stake_of
from .evidence import Evidence
from .patch import Patch
from .program import Program, is_call_of
from .rule import Proposal, Rule
from .variables import Variables, variables_in


def _vector(program: Program, call: ast.Call) -> ast.expr:
    """The call, or the square of its modulus."""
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


def entries_read(variables: Variables, call: ast.Call) -> list[ast.expr]:
    return final_uses(variables, _vector(variables.program, call))


def find(program: Program) -> list[ast.Call]:
    calls = [call for call in program.own(ast.Call) if reads_state(call, "probability")]
    uses = {call: entries_read(variables_in(program), call) for call in calls}
    return [call for call in calls if all(_reads_one_entry(program, use) for use in uses[call])]


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, qubits = evidence.program, receiver_width(evidence, call, "Circuit")
    vector = _vector(program, call)
    uses = final_uses(evidence.variables, vector)
    # Where a function returns the state, its call stands for the making of it.
    makers: list[ast.AST] = [x for x in program.own(ast.Call) if call in ast.walk(x) or _calls_into(evidence, x, call)]
    if not networks_pay(evidence, qubits, sum(repetitions(evidence, use, makers) for use in uses)):
        return []
    assert isinstance(call.func, ast.Attribute)
    patch = Patch(program, call)
    squared = ", squared=True" * (vector is not call or not reads_state(call))
    patch.replace(vector, f"{patch.inline('basis_entries')}({patch.source.code(call.func.value)}{squared})")
    comment = "# Only the amplitudes that are read are contracted."
    patch.insert_before(program.statement_of(call), comment)
    change = "single amplitudes are contracted instead of the state"
    return [Proposal.of(patch, call, change, comment, stake_of(evidence, [call], qubits))]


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
