"""Estimates when contracting a network for each result is cheaper than computing the dense state."""

import ast
import math

from ..profile_view import EstimatedSaving, Evidence
from .library_model import STATES
from .program import COMPREHENSIONS, is_call_of

# Below, the state costs less than the Python that sets up one more network.
FEWEST_QUBITS = 16
# In gates for each qubit of width; a ladder of CNOTs alone is one. A deeper network is as wide as the state.
DEEPEST = 2
SAVED_FRACTION = 0.8
# From here on, the state outweighs the imports in memory.
MEMORY_QUBITS = 22


def reads_state(node: ast.AST, *methods: str) -> bool:
    """Return whether a node is `c.state()`, `c.wavefunction()`, or a like call of one of `methods`."""
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not (node.args or node.keywords)
    return is_method and is_call_of(node, *STATES, *methods)


def receiver_width(evidence: Evidence, call: ast.Call, *classes: str) -> int:
    """Return the qubits of the circuit whose method is called, or 0 unless it is of one of these classes."""
    facts = evidence.call(call)
    name, _, width = (facts.receiver.detail if facts and facts.receiver else "").partition(" ")
    return int(width) if name in classes else 0


def _iterations(evidence: Evidence, head: ast.expr | None) -> int:
    """Estimate a loop's iterations: from the profile if it did circuit work, and otherwise from the source."""
    if head and (facts := evidence.loop(head)):
        return facts.total or facts.iterations // max(1, facts.entries)
    if isinstance(head, ast.Tuple | ast.List):
        return len(head.elts)
    if isinstance(head, ast.Name):
        return 1
    bound = head.args[-1] if isinstance(head, ast.Call) and is_call_of(head, "range") and head.args else None
    qubits, written = evidence.record.circuits.qubits, getattr(bound, "value", None)
    return written if isinstance(written, int) else qubits if isinstance(bound, ast.Name) else 1 << qubits


def repetitions(evidence: Evidence, node: ast.AST, beside: list[ast.AST]) -> int:
    """Estimate how often a node runs in those loops around it that hold none of the nodes `beside`."""
    program = evidence.program
    loops = [x for x in program.loops_around(node) if not any(program.contains(x, other) for other in beside)]
    clauses = [x for loop in loops for x in (loop.generators if isinstance(loop, COMPREHENSIONS) else [loop])]
    return math.prod(_iterations(evidence, getattr(x, "iter", None) or getattr(x, "test", None)) for x in clauses)


def networks_pay(evidence: Evidence, qubits: int, networks: int) -> bool:
    """Return whether so many contractions to a number are likely to cost less than one dense state."""
    is_shallow = evidence.record.circuits.depth <= DEEPEST * qubits
    return is_shallow and qubits >= FEWEST_QUBITS and networks <= 2 << (qubits - FEWEST_QUBITS)


def saving_of(evidence: Evidence, calls: list[ast.Call], qubits: int) -> EstimatedSaving:
    behind = evidence.cost_behind([facts for call in calls if (facts := evidence.call(call))])
    return behind.times(0, SAVED_FRACTION, SAVED_FRACTION if qubits >= MEMORY_QUBITS else 0.0)
