"""The check for sums that are measured term by term."""

import ast
import contextlib
from collections.abc import Iterator

from ..analysis.library_model import EXPECTATIONS, SUM_TEMPLATES
from ..analysis.origins import closure
from ..analysis.program import is_call_of, walk
from ..declined import Declined
from ..rules.simulation import pauli_sum
from .call_paths import Route
from .check import Check, Hint
from .static_profile import FEWEST_RUNS, StaticProfile, receiver

FEWEST_TERMS = 6

_LINEAR = "real float array asarray stack convert_to_tensor cast".split()
_TOTALS = "sum mean dot tensordot reduce_sum reduce_mean".split()


def _is_hot(profile: StaticProfile, node: ast.AST) -> bool:
    return any(x.is_staged or x.runs >= FEWEST_RUNS or x.nodes("outside", "unknown") for x in profile.routes.to(node))


def _options(term: ast.Call) -> set[str]:
    return set(map(ast.unparse, term.keywords))


def _is_plain_sum(profile: StaticProfile, terms: list[ast.Call]) -> bool:
    """Return whether terms form a sum that is worth rewriting, and that the rule can rewrite."""
    with contextlib.suppress(Declined):
        if flow := pauli_sum.sum_of(profile.dataflow, terms):
            inside = set(walk(flow.region, ast.AST))
            own = [Route(tuple(x for x in profile.routes.to(term)[0].steps if x.node in inside)) for term in terms]
            is_expensive = "reuse=False" in _options(terms[0]) or _is_hot(profile, flow.region[0])
            return is_expensive and sum(route.runs for route in own) >= FEWEST_TERMS
    return False


def _goes_into(profile: StaticProfile, value: ast.AST) -> list[ast.AST]:
    """Return the expressions, one step on, that are linear in a value."""
    program = profile.program
    match parent := program.parents[value]:
        case ast.BinOp(left, ast.Mult(), right):
            other = profile.dataflow.ingredients(right if left is value else left)
            calls = profile.dataflow.calls_from(x for x in other if isinstance(x, ast.Call))
            return [] if any(is_call_of(x, *EXPECTATIONS) for x in calls) else [parent]
        case ast.BinOp(_, ast.Add() | ast.Sub()) | ast.UnaryOp() | ast.Attribute(_, "real") | ast.List():
            return [parent]
        case ast.BinOp(left, ast.Div()) | ast.ListComp(left) | ast.GeneratorExp(left) if left is value:
            return [parent]
        case ast.Call() if is_call_of(parent, *_LINEAR):
            return [parent]
        case ast.Assign([ast.Name(name) as target]):
            uses = [x for x in walk(program.function_of(parent), ast.Name) if x.id == name and x is not target]
            return [x for x in uses if target in profile.dataflow.reaching(x)]
        case ast.Return():
            return [call for route in profile.routes.to(parent) for call in route.nodes("call")[:1]]
    return []


def _is_added_up(profile: StaticProfile, term: ast.Call, loop: ast.AST) -> bool:
    """Return whether a term is summed over the iterations of a loop, with no other use on the way."""

    def is_total(node: ast.AST) -> bool:
        if isinstance(node, ast.AugAssign):
            is_one = isinstance(node.target, ast.Name) and isinstance(node.op, ast.Add | ast.Sub)
            return is_one and profile.program.contains(loop, node)
        return is_call_of(node, *_TOTALS) and not profile.program.contains(loop, node)

    def onward(node: ast.AST) -> list[ast.AST]:
        return [] if is_total(profile.program.parents[node]) else _goes_into(profile, node)

    return all(is_total(profile.program.parents[x]) for x in closure([term], onward) if not onward(x))


def _is_loose_sum(profile: StaticProfile, term: ast.Call) -> bool:
    """Return whether a term is summed by way of a helper, an array of terms, or operators in variables."""
    makers = profile.makers(receiver(term), "Circuit")
    for route in profile.routes.to(term) if makers else []:
        shared = []
        for step in (x for x in route.steps if x.kind == "loop"):
            if any(x in makers or profile.applies_gates(x) for x in profile.dataflow.calls_from([step.node])):
                break
            shared.append(step)
        if Route(tuple(shared)).runs >= FEWEST_TERMS and _is_hot(profile, shared[-1].node):
            return _is_added_up(profile, term, shared[-1].node)
    return False


def _separate_terms(profile: StaticProfile) -> Iterator[Hint]:
    program, measured = profile.program, profile.methods(*EXPECTATIONS)
    firsts = [x for x in pauli_sum.find(program) if profile.may_be_plain(receiver(x))] if measured else []
    found = [x for x in firsts if _is_plain_sum(profile, pauli_sum.siblings(program, x))]
    for term in program.own(ast.Call) if measured else []:
        is_new = term in measured and program.function_of(term) not in map(program.function_of, found)
        if is_new and _is_loose_sum(profile, term):
            found.append(term)
    for call in (x for x in profile.calls(*SUM_TEMPLATES) if x.args and program.qualified(x.func)):
        if profile.makers(call.args[0], "Circuit") and _is_hot(profile, call):
            found.append(call)
    # A term on its light cone is a small contraction.
    for term in (x for x in found if "enable_lightcone=True" not in _options(x)):
        yield term, "Each term of this sum is a contraction of its own."


CHECKS = (
    Check(
        "pauli_sum",
        "A sum of Pauli terms is measured term by term.",
        "Measure the sum as one operator: from `tc.quantum.PauliStringSum2COO` or `PauliStringSum2MVP`, "
        "or as an MPO where the circuit is too wide for a state.",
        _separate_terms,
        alternatives=("compiler",),
    ),
)
