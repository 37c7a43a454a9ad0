"""A sum of Pauli expectations of one circuit becomes one operator.

Each expectation is a contraction of its own, to trace, compile and run. Here the loops stay as they are and only
collect the terms, and the sum is measured at once: through a sparse matrix that is built once (`coo`), or through a
matrix-free product (`mvp`), which needs far less memory. On a chain that is too wide for its state, the sum becomes
a matrix product operator (`mpo`), which is contracted with the circuit once. Only sums qualify: a product or a
square of expectations, or a circuit that changes between terms, does not.

Proved from the source: the sum is linear in the terms, the operators are TensorCircuit's own, and nothing changes
the circuit between the terms, under any name.

Checked when the script runs: the circuit is a state vector, and narrow enough for the variant. Otherwise each term
is measured by the circuit itself, with the options that it had.
"""

import ast
import math
from collections import defaultdict

from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow
from ...analysis.effects import may_change
from ...analysis.program import Program, is_call_of, last_name, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from ._linear_sums import LinearFlow

# By variant, the most qubits: a sparse matrix has about as many entries as terms times amplitudes.
MOST_QUBITS = {"coo": 16, "mvp": 26, "mpo": math.inf}
# By variant, the fraction of the peak memory that it might save.
MEMORY_FRACTIONS = {"coo": 0.0, "mvp": 0.3, "mpo": 0.25}
FEWEST_TERMS = 3
# Options that change only how a term is contracted.
_HARMLESS = ("reuse", "enable_lightcone")


def _operators(term: ast.Call) -> dict[str, list[ast.expr]] | None:
    """Return by letter the qubits of `expectation((gates.z(), [i]), ...)`."""
    letters: dict[str, list[ast.expr]] = defaultdict(list)
    for pair in term.args:
        gate, qubits = pair.elts if isinstance(pair, ast.Tuple | ast.List) and len(pair.elts) == 2 else (None, None)
        if not (isinstance(gate, ast.Call) and not gate.args and isinstance(qubits, ast.Tuple | ast.List)):
            return None
        if last_name(gate.func).lower() not in ("x", "y", "z") or len(qubits.elts) != 1:
            return None
        letters[last_name(gate.func).lower()] += qubits.elts
    return letters


def _circuit_of(node: ast.Call) -> str | None:
    """Return the name of the circuit, if the call measures a Pauli string."""
    allowed = ("x", "y", "z", "ps", *_HARMLESS)
    plain = all(x.arg in allowed if x.arg else is_call_of(node, "expectation_ps") for x in node.keywords)
    is_term = is_call_of(node, "expectation_ps") or (is_call_of(node, "expectation") and _operators(node))
    return dotted(node.func.value) if plain and is_term and isinstance(node.func, ast.Attribute) else None


def siblings(program: Program, term: ast.Call) -> list[ast.Call]:
    """Return all terms of the same circuit in a term's function."""
    function = program.function_of(term)
    calls = [call for call in walk(function, ast.Call) if program.function_of(call) is function]
    return [call for call in calls if _circuit_of(call) == _circuit_of(term)]


def find(program: Program) -> list[ast.Call]:
    """Return the first term of each circuit that has several."""
    groups = defaultdict(list)
    for call in program.own(ast.Call):
        if circuit := _circuit_of(call):
            groups[program.function_of(call), circuit].append(call)
    return [x[0] for x in groups.values() if len(x) >= FEWEST_TERMS or any(map(program.loops_around, x))]


def _check_circuit_rests(flow: LinearFlow, terms: list[ast.Call], circuit: str) -> None:
    dataflow, receivers = flow.dataflow, {getattr(term.func, "value", None) for term in terms}
    first = min(term.lineno for term in terms)
    for statement in flow.region:
        if (statement.end_lineno or 0) >= first:
            uses = [x for x in walk(statement, ast.expr) if dotted(x) == circuit and x not in receivers]
            held = dataflow.variable_of(getattr(terms[0].func, "value", terms[0]))
            is_changed = held in may_change(dataflow, [statement], [getattr(terms[0].func, "value", terms[0])])
            if uses or is_changed or held in dataflow.captured_by(dataflow.reach([statement])[1:]):
                raise Declined(f"{circuit} may change between the terms, at line {statement.lineno}")


def sum_of(dataflow: Dataflow, terms: list[ast.Call]) -> LinearFlow | None:
    """Return the sum of the terms, or None if they are not added up. Decline if it mixes in anything else."""
    flow = LinearFlow(dataflow, terms)
    if not flow.is_sum:
        return None
    flow.check()
    _check_circuit_rests(flow, terms, _circuit_of(terms[0]) or "")
    return flow


def _symbol(patch: Patch, term: ast.Call, pauli: str) -> str:
    code = patch.source.code
    if is_call_of(term, "expectation"):
        arguments = [
            f"{letter}=[{', '.join(map(code, qubits))}]" for letter, qubits in (_operators(term) or {}).items()
        ] + [code(keyword) for keyword in term.keywords]
    else:
        arguments = [*map(code, term.args), *map(code, term.keywords)]
    return f"{pauli}({', '.join(arguments)})"


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, circuit = evidence.program, _circuit_of(first) or ""
    terms = siblings(program, first)
    calls = [facts for term in terms if (facts := evidence.call(term))]
    kinds = {facts.receiver.detail if facts.receiver else "" for facts in calls}
    kind, _, width = min(kinds, default="").partition(" ")
    count = sum(facts.calls for facts in calls)
    if len(kinds) != 1 or kind != "Circuit" or count < FEWEST_TERMS:
        return []
    makers = [
        x.func for term in terms for pair in term.args for x in getattr(pair, "elts", [])[:1] if isinstance(x, ast.Call)
    ]
    if any(not program.qualified(x).startswith("tensorcircuit.") for x in makers):
        return []  # a function of the user's, whatever its name
    if not (flow := sum_of(evidence.dataflow, terms)):
        return []
    gates = sum(facts.gates for facts in evidence.drivers(calls))
    fraction = 0.9 if all(x.direct_calls for x in calls) else min(0.7, 0.15 + 2 * count / (2 * count + gates))
    # Such terms each contract the circuit, which an MPO does once.
    shares_no_state = any(x.arg in _HARMLESS for term in terms for x in term.keywords)
    fraction = 0.9 if shares_no_state else fraction
    proposals: list[Proposal] = []
    for variant in (name for name, most in MOST_QUBITS.items() if int(width) <= most):
        if variant == "mpo" and int(width) == 1:
            break
        patch = Patch(program, first)
        measure, pauli = patch.runtime(f"{variant}_expectation", "expectation_of"), patch.runtime("pauli")
        patch.edits += [patch.source.replacing(term, _symbol(patch, term, pauli)) for term in terms]
        flow.settle(patch, f"{measure}({circuit}, ", ")")
        comment = "# The Pauli terms are collected, and measured as one operator."
        patch.insert_before(flow.region[0], comment)
        # The second variant is worth a trial only where much is at stake.
        weight = fraction * (0.5 if proposals else 1.0)
        if variant == "mpo" and proposals and not (shares_no_state and int(width) > MOST_QUBITS["coo"]):
            weight = 0.0
        saving = evidence.cost_behind(calls).times(weight, weight, MEMORY_FRACTIONS[variant])
        change = f"the Pauli terms become one operator, as {variant.upper()}"
        proposals.append(Proposal.of(patch, first, change, comment, saving, variant))
    return proposals


RULE = Rule(
    name="pauli_sum",
    summary="Measure a sum of Pauli terms as one operator.",
    tradeoff="COO and MVP need the full state, and COO a matrix too. An MPO suits only a shallow circuit on a chain.",
    find=find,
    rewrite=rewrite,
    oldest_tensorcircuit="1.5",
    variants=("coo", "mvp", "mpo"),
    needs_jax=False,
)
