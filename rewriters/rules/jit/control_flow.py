"""A `cond`, `scan` or loop of JAX that is called outside jit, with new functions each time, is compiled once.

JAX knows a compiled `lax.cond`, `switch`, `scan`, `map`, `while_loop` or `fori_loop` by the function objects that it
was given. A lambda or a local function is a new object in each step, so each step compiles. `compiled_once` still
traces each call, and reuses the program of an earlier call that had the same operations. The arrays and numbers that
the functions read are passed to that program, so they may change.

Proved from the source: the back end is always JAX. Nothing is assumed of the functions.

Checked when the script runs: the operations, shapes and dtypes of the trace are those of the program. Otherwise a new
one is compiled, as before. Under jit, grad or vmap the call is left as it is.
"""

import ast

from ...analysis.dataflow import dataflow_of
from ...analysis.program import Program
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

NAMES = ("cond", "switch", "scan", "jaxy_scan", "map", "while_loop", "fori_loop")
# Tracing goes on as before.
STAGING_FRACTION = 0.9


def control_flow_in(program: Program) -> list[ast.Call]:
    """Return the calls of control flow that JAX or a back end compiles."""

    def is_compiled(callee: ast.expr) -> bool:
        return bool(dataflow_of(program).backend_method(callee)) or program.qualified(callee).startswith("jax.lax.")

    return [call for call in program.calls(*NAMES) if is_compiled(call.func)]


def find(program: Program) -> list[ast.Call]:
    """Return the first call, since the others change with it."""
    return control_flow_in(program)[:1]


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    profiled = {call: evidence.call(call) for call in control_flow_in(evidence.program)}
    # A trial can shorten a long scan only where it is called by its name.
    capped = {facts.site.line for facts in evidence.record.loops if facts.cap}
    calls = {call: x for call, x in profiled.items() if x and x.stagings > 1 and call.lineno not in capped}
    if not calls:
        return []
    patch = Patch(evidence.program, first := next(iter(calls)))
    for call in calls:
        patch.wrap(call.func, patch.runtime("compiled_once"))
    comment = "# The functions are new in each call, and calls with the same operations share one compiled program."
    patch.insert_before(evidence.program.statement_of(first), comment)
    seconds = sum(facts.staging_seconds * (1 - 1 / facts.stagings) for facts in calls.values())
    names = " and ".join(dict.fromkeys(ast.unparse(call.func) for call in calls))
    change = f"{names} is compiled once, instead of {sum(facts.stagings for facts in calls.values())} times"
    return [Proposal.of(patch, first, change, comment, EstimatedSaving(STAGING_FRACTION * seconds))]


RULE = Rule(
    name="control_flow",
    summary="Compile once a cond, scan or loop of JAX that is rebuilt outside jit.",
    tradeoff="Each call is still traced, and its constants are no longer built into the program.",
    find=find,
    rewrite=rewrite,
)
