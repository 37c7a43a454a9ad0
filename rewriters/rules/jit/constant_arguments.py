"""An argument of a jitted function that never changes is built in, and what follows from it is computed once.

Suppose that a function is always given the same time step, and computes a propagator from it. It then does so on
every call. With the time step built in, the propagator is computed once, while compiling. Each call compares the
argument with its first value; for another value it takes the general program, which is compiled when it is first
needed.

Proved from the source: the back end is always JAX, and the jitted function is only called.

Checked when the script runs: the argument has its first value, shape and dtype; the other branch is the original
jit.
"""

import ast

from ...analysis.jit_sites import calls_of, function_under, jits_in, static_parameters
from ...analysis.loop_invariants import Invariants
from ...analysis.program import Program
from ...analysis.scopes import Variable
from ...editing.patch import Patch
from ...editing.replace_jit import replace_jit
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ..loops.build_once import compiled_fraction

FEWEST_CALLS = 4


def find(program: Program) -> list[ast.expr]:
    """Return each jit of a costly function with several parameters."""
    analysis = Invariants.of(program)
    functions = {jit: function_under(jit, analysis.dataflow) for jit in jits_in(program)}
    return [jit for jit, x in functions.items() if x and len(x.args.args) > 1 and analysis.is_costly(x)]


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, function = evidence.program, function_under(jit, evidence.dataflow)
    calls = [x for x in calls_of(jit, evidence).values() if x.direct_calls >= FEWEST_CALLS]
    if function is None or not calls or evidence.jit(jit.lineno):
        return []
    names, busiest = [x.arg for x in function.args.args], max(calls, key=lambda x: x.seconds)
    constant = {
        index: name
        for index, name in enumerate(names)
        if (seen := busiest.arguments.get(str(index))) and seen.constant and name not in static_parameters(jit, names)
    }
    given = frozenset(Variable(function, name) for name in constant.values())
    before = [x.code for x in Invariants.of(program).everywhere]
    freed = [x for x in Invariants(program, given).everywhere if x.code not in before] if given else []
    fraction = min(0.9, sum(compiled_fraction(x, evidence) for x in freed if not x.has_circuit))
    if not fraction:
        return []
    patch = Patch(program, jit)
    replace_jit(patch, evidence, jit, "jit_with_constants", f"constant={tuple(constant)}")
    listed = ", ".join(constant.values())
    comment = f"# Compiled for the first value of {listed}; another value gets a general program."
    patch.insert_before(program.statement_of(jit), comment)
    saving: EstimatedSaving = cost(busiest).times(0, fraction)
    return [Proposal.of(patch, jit, f"{function.name} is compiled for a constant {listed}", comment, saving)]


RULE = Rule(
    name="constant_arguments",
    summary="Build an argument that never changes into the compiled function.",
    tradeoff="Tracing takes longer, and another value of the argument costs a second compile.",
    find=find,
    rewrite=rewrite,
)
