"""Trajectories whose random numbers pick the same Kraus operators are computed once.

Under weak noise most trajectories have no error or a single one, so few of them differ. A channel picks its Kraus
operator by comparing a random number with thresholds. `jit_by_branch` takes the place of the jit, finds these
thresholds, and remembers the result for each combination of picked operators. The loops and their random numbers
stay. It needs channels with fixed probabilities (`depolarizing` and its kin, `unitary_kraus`), and random numbers
that arrive in an array.

Proved from the source: the back end is always JAX, all that it calls is known to be free of side effects, and no jit
donates its arguments.

Checked when the script runs: the traced function shows which numbers are only compared with thresholds. All other
arguments must be exactly equal for a result to be reused. Without such numbers, and under jit, grad or vmap, the
plain jit runs.
"""

import ast

from ....probes.harness.protocol import CallFacts
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import side_effect
from ...analysis.library_model import BATCHING, MIXTURES, SAMPLERS, WEIGHED_CHANNELS, donates
from ...analysis.program import Program, arguments_of, is_call_of, last_name, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ...source_text import Edit
from ..loops._loop_items import host_indexing

# Fewer trajectories seldom repeat each other.
FEWEST_CALLS = 32
# Of the steady state, where a trajectory has less than one error on average.
SAVED_FRACTION = 0.9


def _jitted(program: Program, jit: ast.expr) -> ast.AST | None:
    """Return the definition that a jit decorates or the call that applies it, if its only option is static_argnums."""
    outer = program.parents[jit]
    if isinstance(outer, ast.Call):
        is_partial = is_call_of(outer, "partial") and outer.args == [jit]
        is_plain = is_partial or (outer.func is jit and len(outer.args) == 1)
        if not is_plain or any(keyword.arg != "static_argnums" for keyword in outer.keywords):
            return None
        if not is_partial:
            return outer
        jit, outer = outer, program.parents[outer]
    return outer if isinstance(outer, ast.FunctionDef) and outer.decorator_list[:1] == [jit] else None


def _noisy_jits(dataflow: Dataflow) -> dict[ast.expr, ast.AST]:
    program, found = dataflow.program, {}
    for jit in program.own(ast.expr):
        if last_name(jit) == "jit" and (jitted := _jitted(program, jit)):
            calls = walk(dataflow.reach([jitted]), ast.Call)
            methods = [call for call in calls if isinstance(call.func, ast.Attribute)]
            is_noisy = any(is_call_of(call, *MIXTURES) and "status" in arguments_of(call) for call in methods)
            is_batched = any(last_name(x) in BATCHING for x in walk(jitted, ast.expr))
            if (
                is_noisy
                and not is_batched
                and not any(is_call_of(call, *WEIGHED_CHANNELS, *SAMPLERS) for call in methods)
            ):
                found[jit] = jitted
    return found


def find(program: Program) -> list[ast.expr]:
    """Return the first jit of a noisy circuit; the others change with it."""
    return list(_noisy_jits(dataflow_of(program)))[:1]


def _uses(evidence: Evidence, jitted: ast.AST) -> dict[ast.Call, CallFacts]:
    dataflow, found = evidence.dataflow, {}
    for call in evidence.program.own(ast.Call):
        facts, callee = evidence.call(call), dataflow.variable_of(call.func)
        if facts and callee and facts.jitted and facts.direct_calls and jitted in dataflow.definitions(callee):
            found[call] = facts
    return found


def _is_worth_it(evidence: Evidence, uses: list[CallFacts]) -> bool:
    kinds = " ".join(argument.kind.detail for facts in uses for argument in facts.arguments.values())
    is_many = evidence.record.cut or sum(facts.direct_calls for facts in uses) >= FEWEST_CALLS
    return is_many and "float" in kinds and "key" not in kinds


def _wait_for_any_array(patch: Patch) -> None:
    """Respell `x.block_until_ready()` as a function call, since NumPy's scalars have no such method."""
    for call in patch.program.own(ast.Call):
        if is_call_of(call, "block_until_ready") and isinstance(call.func, ast.Attribute) and not call.args:
            start, stop = patch.source.start(call), patch.source.stop(call)
            method = patch.source.text.rindex(".", start, stop)
            patch.edits += [Edit(start, start, f"{patch.module('jax')}.block_until_ready("), Edit(method, stop, ")")]


def rewrite(first: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, jits = evidence.program, _noisy_jits(evidence.dataflow)
    uses = {jit: _uses(evidence, jitted) for jit, jitted in jits.items()}
    uses = {jit: calls for jit, calls in uses.items() if _is_worth_it(evidence, list(calls.values()))}
    if not uses:
        return []
    if problem := side_effect(evidence.dataflow, [jits[jit] for jit in uses]):
        raise Declined(problem)
    if donates(program):
        raise Declined("a result that is kept could be donated to another jit")
    patch, saving = Patch(program, first), EstimatedSaving()
    for jit, calls in uses.items():
        patch.replace(jit, patch.runtime("jit_by_branch"))
        for call, facts in calls.items():
            if facts.direct_calls == facts.calls:
                patch.edits += host_indexing(patch, list(arguments_of(call).values()), facts)
            saving += cost(facts).times(0, SAVED_FRACTION)
    _wait_for_any_array(patch)
    comment = "# Trajectories that pick the same Kraus operators are computed once."
    statement = program.statement_of(next(iter(uses)))
    start = patch.source.span(statement)[0]
    patch.edits.append(Edit(start, start, f"{patch.source.indentation(statement)}{comment}\n"))
    return [Proposal.of(patch, first, "equal trajectories are computed once", comment, saving)]


RULE = Rule(
    name="shared_branches",
    summary="Compute noisy trajectories that take the same branches once.",
    tradeoff="It keeps up to 128 MiB of results, and gains nothing where most trajectories have several errors.",
    find=find,
    rewrite=rewrite,
)
