"""Expectation values are contracted without the full state (`reuse=False`), or from it again.

By default TensorCircuit computes the state once, and takes each expectation from that. For a few observables of a
wide and shallow circuit, a network for each is far smaller. For many observables or a deep circuit it is the other
way round, and `reuse=False` is taken out.

Proved from the source: the circuit is always of a class that takes `reuse`. A circuit that was built outside a jitted
function is not made to store a state from inside it. Both settings give the same numbers.

Checked when the script runs: the state is computed only for a circuit no wider than the one that was measured, or
than 16 qubits. A wider one keeps `reuse=False`.
"""

import ast

from ...analysis.gate_calls import check_classes
from ...analysis.library_model import EXPECTATIONS, wraps
from ...analysis.program import Program, arguments_of, is_call_of, walk
from ...analysis.state_uses import SAVED_FRACTION, networks_pay, receiver_width, repetitions, saving_of
from ...declined import Declined
from ...editing.patch import Patch
from ...editing.replace_circuit_class import MOST_QUBITS
from ...editing.width_guard import if_state_fits
from ...profile_view import Evidence
from ...rule import Proposal, Rule


def _receiver(call: ast.Call) -> ast.expr:
    return call.func.value if isinstance(call.func, ast.Attribute) else call.func


def _reuse(call: ast.Call) -> ast.expr | None:
    return arguments_of(call).get("reuse")


def _is_term(program: Program, call: ast.Call) -> bool:
    is_method = isinstance(call.func, ast.Attribute) and not program.qualified(call.func)
    is_plain = all(keyword.arg in ("x", "y", "z", "ps", "reuse") for keyword in call.keywords)
    is_written = isinstance(_reuse(call), ast.Constant | None) and bool(call.args or call.keywords)
    return is_method and is_plain and is_written and is_call_of(call, *EXPECTATIONS)


def _terms(program: Program, first: ast.Call) -> list[ast.Call]:
    function, circuit = program.function_of(first), ast.dump(_receiver(first))
    calls = [x for x in walk(function, ast.Call) if _is_term(program, x) and program.function_of(x) is function]
    return [call for call in calls if ast.dump(_receiver(call)) == circuit]


def find(program: Program) -> list[ast.Call]:
    """Return the first expectation of each circuit."""
    return [call for call in program.own(ast.Call) if _is_term(program, call) and _terms(program, call)[0] is call]


def _keeps_state(call: ast.Call) -> bool:
    return bool(getattr(_reuse(call), "value", True))


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, dataflow = evidence.program, evidence.dataflow
    terms = [term for term in _terms(program, first) if receiver_width(evidence, term, "Circuit")]
    if not terms:
        return []
    qubits, circuit = receiver_width(evidence, terms[0], "Circuit"), dataflow.variable_of(_receiver(first))
    made: list[ast.AST] = dataflow.bindings.get(circuit, []) if circuit else [first]
    count = sum(repetitions(evidence, term, made) for term in terms)
    reuse = not networks_pay(evidence, qubits, count)
    changing = [term for term in terms if _keeps_state(term) != reuse]
    if not changing or (reuse and qubits > MOST_QUBITS):
        return []
    is_local = all(program.function_of(x) is program.function_of(first) and not isinstance(x, ast.arg) for x in made)
    calls = [facts for term in changing if (facts := evidence.call(term))]
    transformed = dataflow.reach(x for x in program.own(ast.expr) if wraps(x))
    decorated = dataflow.reach(x for x in program.own(ast.FunctionDef) if x.decorator_list)
    may_be_traced = any(program.contains(tree, first) for tree in transformed + decorated)
    check_classes(dataflow, changing, "Circuit", "DMCircuit", "MPSCircuit", "special")
    if reuse and not is_local and (may_be_traced or any(facts.direct_calls < facts.calls for facts in calls)):
        raise Declined("the circuit comes from elsewhere, and would keep a traced state")
    patch = Patch(program, first)
    for term in changing:
        patch.set_option(term, "reuse", if_state_fits(patch, term, qubits) if reuse else False, _reuse(term))
    if reuse:
        change, comment = "the state is computed once", "# The state is computed once, for all expectations."
        fraction = SAVED_FRACTION * (1 - 1 / (2 * max(1, count)))  # each network holds the circuit twice
        saving = evidence.cost_behind(calls).times(fraction, fraction)
    else:
        change, comment = "the state is not computed", "# Each expectation is contracted without the full state."
        saving = saving_of(evidence, changing, qubits)
    patch.insert_before(program.statement_of(changing[0]), comment)
    return [Proposal.of(patch, first, change, comment, saving, f"reuse={reuse}")]


RULE = Rule(
    name="full_state",
    summary="Take expectations from the full state, or contract each without it.",
    tradeoff="The state takes memory; without it, each observable is a network to trace, compile and contract.",
    find=find,
    rewrite=rewrite,
    variants=("reuse=False", "reuse=True"),
    needs_jax=False,
)
