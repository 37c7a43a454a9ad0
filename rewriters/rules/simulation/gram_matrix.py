"""A jitted function that compares the states of two inputs computes each state once, and not once for each pair.

A Gram matrix of N inputs needs N states. A kernel that is called for each pair, or for each row, computes about N
times as many. `each_state_once` finds the operations that depend on only one of two arguments, and remembers their
results by the values of the arguments. The loops stay as they are.

Proved from the source: the back end is always JAX, the jitted function is only called and has no options, and no jit
donates its arguments.

Checked when the script runs: the arguments have the values from which a remembered result was computed. Under another
jit, and if the traced function has an effect such as a print, the plain jit runs.
"""

import ast
import itertools

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.jit_sites import calls_of, jits_in, uses_of
from ...analysis.library_model import EXPECTATIONS, STATES, donates, makes_circuit
from ...analysis.program import Function, Program, is_call_of, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ..loops._loop_items import host_indexing

FEWEST_CALLS = 16
# The overlaps remain.
STEADY_FRACTION = 0.9


def _inputs_of(dataflow: Dataflow, function: Function, call: ast.Call) -> set[ast.AST]:
    """Return what goes into the circuit that a call makes, also by the gates that are later applied to it."""
    names = [x.id for x in getattr(dataflow.program.parents[call], "targets", []) if isinstance(x, ast.Name)]
    gates = [x for x in walk(function, ast.Expr) if any(name.id in names for name in walk(x, ast.Name))]
    return {x for code in (call, *(gate.value for gate in gates)) for x in dataflow.ingredients(code)}


def _compares_states(dataflow: Dataflow, function: Function) -> bool:
    """Return whether a function builds two circuits in the same way, each from a parameter that the other lacks."""
    parameters = set(walk(function.args, ast.arg))
    calls = walk(function, ast.Call) if len(parameters) > 1 else []
    making = [
        x for x in calls if makes_circuit(x) or dataflow.builds_circuit(y.function for y in dataflow.targets(x.func))
    ]
    used = {call: parameters & _inputs_of(dataflow, function, call) for call in making}
    alike = [(a, b) for a, b in itertools.combinations(making, 2) if ast.unparse(a.func) == ast.unparse(b.func)]
    return any(used[a] - used[b] and used[b] - used[a] for a, b in alike)


def find(program: Program) -> list[ast.expr]:
    dataflow, found = dataflow_of(program), []
    for jit in jits_in(program):
        parent = program.parents[jit]
        code = dataflow.reach([parent if isinstance(parent, ast.FunctionDef) else jit])
        functions = [x for x in walk(code, ast.AST) if isinstance(x, Function)]
        has_states = any(is_call_of(x, *STATES, *EXPECTATIONS) for x in walk(code, ast.Call))
        if has_states and any(_compares_states(dataflow, function) for function in functions):
            found.append(jit)
    return found


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, parent = evidence.program, evidence.program.parents[jit]
    if is_call_of(parent, "each_state_once") or "each_state_once" in map(
        ast.unparse, getattr(parent, "decorator_list", [])
    ):
        return []
    calls = {call: facts for call, facts in calls_of(jit, evidence).items() if facts.direct_calls}
    if sum(facts.direct_calls for facts in calls.values()) < FEWEST_CALLS:
        return []
    if getattr(jit, "keywords", None) or getattr(jit, "args", [])[1:] or donates(program):
        raise Declined("the jit has options, or another jit may consume its results")
    for use in uses_of(jit, evidence.dataflow):
        if isinstance(program.parents[use], ast.Attribute):
            raise Declined(f"line {use.lineno} does more than call the jitted function")
    patch = Patch(program, min([jit, *calls], key=lambda node: node.lineno))
    name = patch.runtime("each_state_once")
    if isinstance(parent, ast.FunctionDef):
        patch.replace(jit, f"{name}\n{patch.source.indentation(parent)}@{patch.source.code(jit)}")
    else:
        patch.wrap(jit, name)
    for call, facts in calls.items():
        patch.edits += host_indexing(patch, call.args, facts) if facts.direct_calls == facts.calls else []
    comment = "# What depends on only one of the two inputs is computed once for each of its values."
    patch.insert_before(program.statement_of(jit), comment)
    saving = sum(map(cost, calls.values()), EstimatedSaving()).times(0, STEADY_FRACTION)
    return [Proposal.of(patch, jit, "each state is computed once, and not for each pair", comment, saving)]


RULE = Rule(
    name="gram_matrix",
    summary="Compute each state once for a Gram matrix or pairwise overlaps.",
    tradeoff="It keeps up to 512 MiB of states, and gains nothing if the inputs do not recur.",
    find=find,
    rewrite=rewrite,
)
