"""A script that asks for `complex128` computes in `complex64`.

That halves every state, and where states are large it about halves the time. The algebra is verified as always,
with double precision forced. Then the error of each result is measured and reported. The change is applied only
with `--allow precision`.

The error is that of the measured run; a longer or larger run can have a greater one. A script that offers the
precision as a choice of its arguments is left alone.
"""

import ast

from ...analysis.program import Program, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

# A smaller state stays in the processor's cache, and its time goes into dispatching.
FEWEST_AMPLITUDES = 2**14
SAVED_FRACTION = 0.45

_NARROWER = {"complex128": "complex64", "float64": "float32"}


def find(program: Program) -> list[ast.Call]:
    """Return the first `set_dtype`; the others change with it."""
    calls = program.calls("set_dtype", "runtime_dtype")
    return [call for call in calls if "64" not in ast.unparse(call).replace("float64", "")][:1]


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, circuits = evidence.program, evidence.record.circuits
    if circuits.dtype != "complex128" or max(1, circuits.batch) << circuits.qubits < FEWEST_AMPLITUDES:
        return []
    literals = [node for node in program.own(ast.Constant) if node.value in _NARROWER]
    if not any(node.value == "complex128" for node in literals) and not walk(first.args, ast.Constant):
        raise Declined("the precision is not written in the script")
    if any(x.arg == "choices" and set(literals).intersection(walk(x, ast.Constant)) for x in program.own(ast.keyword)):
        raise Declined("the script lets its arguments choose the precision")
    patch = Patch(program, first)
    for node in literals:
        patch.replace(node, program.source.code(node).replace(str(node.value), _NARROWER[str(node.value)]))
    for cast in (node for node in program.own(ast.Attribute) if node.attr in _NARROWER):
        if program.qualified(cast).startswith("jax."):
            patch.replace(cast, program.source.code(cast).replace(cast.attr, _NARROWER[cast.attr]))
    comment = "# Single precision; the report gives the error that this causes."
    patch.insert_before(program.statement_of(first), comment)
    running = sum(evidence.record.phases[phase] for phase in ("set-up", "first execution", "steady execution"))
    saving = EstimatedSaving(steady=SAVED_FRACTION * running, memory=SAVED_FRACTION)
    return [Proposal.of(patch, first, "complex128 becomes complex64", comment, saving)]


RULE = Rule(
    name="precision",
    summary="Compute in single precision, with --allow precision.",
    tradeoff="Results keep about six digits, and fewer after a long iteration.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    approximation="precision",
)
