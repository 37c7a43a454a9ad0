"""An argument of a jitted function that never changes is built in, and what follows from it is computed once.

A Hamiltonian, a propagator or a target state that the function derives from couplings or a time step is
otherwise computed in each run. Each call compares the argument with its first value; for another value
it takes the general program, which is compiled when it is first needed.
"""

import ast

from .build_once import compiled_share
from .evidence import Evidence, Stake, cost
from .invariants import Invariants
from .patch import Patch
from .program import Program
from .rule import Proposal, Rule
from .transforms import calls_of, function_under, jits_in, respell, static_parameters
from .variables import Variable

FEWEST_CALLS = 4


def find(program: Program) -> list[ast.expr]:
    """Each jit of a costly function with several parameters."""
    analysis = Invariants.of(program)
    functions = {jit: function_under(jit, analysis.variables) for jit in jits_in(program)}
    return [jit for jit, x in functions.items() if x and len(x.args.args) > 1 and analysis.is_costly(x)]


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, function = evidence.program, function_under(jit, evidence.variables)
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
    share = min(0.9, sum(compiled_share(x, evidence) for x in freed if not x.has_circuit))
    if not share:
        return []
    patch = Patch(program, jit)
    respell(patch, evidence, jit, "constants", f"constant={tuple(constant)}")
    listed = ", ".join(constant.values())
    comment = f"# Compiled for the first value of {listed}; another value gets a general program."
    patch.insert_before(program.statement_of(jit), comment)
    stake: Stake = cost(busiest).times(0, share)
    return [Proposal.of(patch, jit, f"{function.name} is compiled for a constant {listed}", comment, stake)]


RULE = Rule(
    name="constant_arguments",
    summary="Build an argument that never changes into the compiled function.",
    tradeoff="Tracing takes longer, and another value of the argument costs a second compile.",
    find=find,
    rewrite=rewrite,
)
