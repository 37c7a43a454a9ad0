"""A long list of JAX's arrays, such as the history of a run, is stacked or concatenated in blocks.

Outside jit, `K.stack(history)` compiles one program that takes every array as an argument. That takes seconds for a
thousand arrays, and minutes for ten thousand. Blocks of 128 arrays share one small program, and give the same array.

Checked when the script runs: the argument is a long list or tuple of JAX's arrays. Anything else is joined as before.
"""

import ast

from ...analysis.dataflow import dataflow_of
from ...analysis.program import Program
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule

NAMES = ("stack", "concat", "concatenate", "hstack", "vstack")
# A list of a few hundred arrays compiles for this long.
LEAST_SECONDS = 0.4
STAGING_FRACTION = 0.9


def find(program: Program) -> list[ast.Call]:
    def is_jaxs(callee: ast.expr) -> bool:
        return bool(dataflow_of(program).backend_method(callee)) or program.qualified(callee).startswith("jax.numpy.")

    calls = (call for call in program.calls(*NAMES) if call.args and is_jaxs(call.func))
    return [call for call in calls if not isinstance(call.args[0], ast.List | ast.Tuple)]


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    statement = evidence.program.statement_of(call)
    lines = range(call.lineno, (call.end_lineno or 0) + 1)
    times = [x for x in evidence.record.lines if x.site.file == evidence.program.candidate.script.name]
    if sum(x.seconds for x in times if x.site.line in lines and x.phase == "compile") < LEAST_SECONDS:
        return []
    patch = Patch(evidence.program, call)
    patch.wrap(call.func, patch.inline("joined_in_blocks"))
    comment = "# JAX would compile one program that takes all of these arrays."
    patch.insert_before(statement, comment)
    saving = evidence.cost_of_lines([statement]).times(STAGING_FRACTION, 0)
    return [Proposal.of(patch, call, "a long list is joined in blocks", comment, saving)]


RULE = Rule(
    name="join_in_blocks",
    summary="Stack a long list of arrays in blocks, so that JAX does not compile for all of them at once.",
    tradeoff="The data is copied twice.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
)
