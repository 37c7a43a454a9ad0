"""A script that asks for `complex128` computes in `complex64`.

That halves every state, and where states are large it about halves the time. The algebra is verified
as always, with double precision forced. Then the error of each result is measured and reported.
The change is applied only with `--allow precision`.
"""

import ast

from .evidence import Evidence, Stake
from .patch import Declined, Patch
from .program import Program, is_call_of, walk
from .rule import Proposal, Rule

# A smaller state stays in the processor's cache, and its time goes into dispatching.
FEWEST_AMPLITUDES = 2**14
SAVED_SHARE = 0.45

_NARROWER = {"complex128": "complex64", "float64": "float32"}


def find(program: Program) -> list[ast.Call]:
    """The first `set_dtype`, since the others change with it."""
    calls = [call for call in program.own(ast.Call) if is_call_of(call, "set_dtype", "runtime_dtype")]
    return [call for call in calls if "64" not in ast.unparse(call).replace("float64", "")][:1]


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, circuits = evidence.program, evidence.record.circuits
    if circuits.dtype != "complex128" or max(1, circuits.batch) << circuits.qubits < FEWEST_AMPLITUDES:
        return []
    literals = [node for node in program.own(ast.Constant) if node.value in _NARROWER]
    if not any(node.value == "complex128" for node in literals) and not walk(first.args, ast.Constant):
        raise Declined("the precision is not written in the script")
    patch = Patch(program, first)
    for node in literals:
        patch.replace(node, program.source.code(node).replace(str(node.value), _NARROWER[str(node.value)]))
    for cast in (node for node in program.own(ast.Attribute) if node.attr in _NARROWER):
        if program.qualified(cast).startswith("jax."):
            patch.replace(cast, program.source.code(cast).replace(cast.attr, _NARROWER[cast.attr]))
    comment = "# Single precision; the report gives the error that this causes."
    patch.insert_before(program.statement_of(first), comment)
    running = sum(evidence.record.phases[phase] for phase in ("set-up", "first execution", "steady execution"))
    stake = Stake(steady=SAVED_SHARE * running, memory=SAVED_SHARE)
    return [Proposal.of(patch, first, "complex128 becomes complex64", comment, stake)]


RULE = Rule(
    name="precision",
    summary="Compute in single precision, with --allow precision.",
    tradeoff="Results keep about six digits, and fewer after a long iteration.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    allowance="precision",
)
