"""Trajectories whose random numbers pick the same Kraus operators are computed once.

Under weak noise most trajectories have no error or a single one, so few of them differ. The jit of
the trajectory is replaced by one that finds, from the traced function, the thresholds with which
the random numbers are compared, and keeps the result for each combination of sides. The loops and
their random numbers stay. It needs channels with fixed probabilities (`depolarizing` and its kin,
`unitary_kraus`), and random numbers that arrive in an array.
"""

import ast

from ..probes.harness.records import CallFacts
from .effects import side_effect
from .evidence import Evidence, Stake, cost
from .patch import Declined, Patch
from .program import Program, arguments_of, is_call_of, last_name, walk
from .rule import Proposal, Rule
from .source import Edit
from .variables import Variables
from .vmap import host_indexing

# Fewer trajectories seldom repeat each other.
FEWEST_CALLS = 32
# Of the steady state, where a trajectory has less than one error on average.
SAVED_SHARE = 0.9

_MIXTURES = (
    "depolarizing depolarizing2 depolarizing_reference generaldepolarizing isotropicdepolarizing "
    "unitary_kraus unitary_kraus2"
).split()
# Their thresholds depend on the state.
_WEIGHED = (
    "general_kraus apply_general_kraus amplitudedamping phasedamping reset thermalrelaxation cond_measure "
    "cond_measurement measure measure_jit perfect_sampling sample sample_expectation_ps"
).split()


def _jitted(program: Program, jit: ast.expr) -> ast.AST | None:
    """The definition that a jit decorates or the call that wraps one, if it has no option but `static_argnums`."""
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


def _noisy_jits(variables: Variables) -> dict[ast.expr, ast.AST]:
    program, found = variables.program, {}
    for jit in program.own(ast.expr):
        if last_name(jit) == "jit" and (jitted := _jitted(program, jit)):
            calls = walk(variables.reach([jitted]), ast.Call)
            methods = [call for call in calls if isinstance(call.func, ast.Attribute)]
            is_noisy = any(is_call_of(call, *_MIXTURES) and "status" in arguments_of(call) for call in methods)
            is_batched = any(last_name(x) in ("vmap", "vvag") for x in walk(jitted, ast.expr))
            if is_noisy and not is_batched and not any(is_call_of(call, *_WEIGHED) for call in methods):
                found[jit] = jitted
    return found


def find(program: Program) -> list[ast.expr]:
    """The first, since the others change with it."""
    return list(_noisy_jits(Variables(program)))[:1]


def _uses(evidence: Evidence, jitted: ast.AST) -> dict[ast.Call, CallFacts]:
    variables, found = evidence.variables, {}
    for call in evidence.program.own(ast.Call):
        facts, callee = evidence.call(call), variables.of(call.func)
        if facts and callee and facts.jitted and facts.direct_calls and jitted in variables.definitions(callee):
            found[call] = facts
    return found


def _is_worth_it(evidence: Evidence, uses: list[CallFacts]) -> bool:
    kinds = " ".join(argument.kind.detail for facts in uses for argument in facts.arguments.values())
    is_many = evidence.record.cut or sum(facts.direct_calls for facts in uses) >= FEWEST_CALLS
    return is_many and "float" in kinds and "key" not in kinds


def _wait_for_any_array(patch: Patch) -> None:
    """NumPy's scalars have no such method."""
    for call in patch.program.own(ast.Call):
        if is_call_of(call, "block_until_ready") and isinstance(call.func, ast.Attribute) and not call.args:
            start, stop = patch.source.start(call), patch.source.stop(call)
            method = patch.source.text.rindex(".", start, stop)
            patch.edits += [Edit(start, start, f"{patch.module('jax')}.block_until_ready("), Edit(method, stop, ")")]


def rewrite(first: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, jits = evidence.program, _noisy_jits(evidence.variables)
    uses = {jit: _uses(evidence, jitted) for jit, jitted in jits.items()}
    uses = {jit: calls for jit, calls in uses.items() if _is_worth_it(evidence, list(calls.values()))}
    if not uses:
        return []
    if problem := side_effect(evidence.variables, [jits[jit] for jit in uses]):
        raise Declined(problem)
    if any((keyword.arg or "").startswith("donate") for keyword in program.own(ast.keyword)):
        raise Declined("a result that is kept could be donated to another jit")
    patch, stake = Patch(program, first), Stake()
    for jit, calls in uses.items():
        patch.replace(jit, patch.kernel("branches", "jit_by_branch"))
        for call, facts in calls.items():
            if facts.direct_calls == facts.calls:
                patch.edits += host_indexing(patch, list(arguments_of(call).values()), facts)
            stake += cost(facts).times(0, SAVED_SHARE)
    _wait_for_any_array(patch)
    comment = "# Trajectories that pick the same Kraus operators are computed once."
    statement = program.statement_of(next(iter(uses)))
    start = patch.source.span(statement)[0]
    patch.edits.append(Edit(start, start, f"{patch.source.indentation(statement)}{comment}\n"))
    return [Proposal.of(patch, first, "equal trajectories are computed once", comment, stake)]


RULE = Rule(
    name="shared_branches",
    summary="Compute noisy trajectories that take the same branches once.",
    tradeoff="It keeps up to 128 MiB of results, and gains nothing where most trajectories have several errors.",
    find=find,
    rewrite=rewrite,
)
