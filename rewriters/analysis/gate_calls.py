"""Finds the calls that apply gates, and the uses of a circuit that would notice other gates in their place."""

import ast
import functools
import re
from collections.abc import Collection, Iterable

from ...probes.harness.protocol import CallFacts, Kind
from ...probes.harness.source_spans import dotted
from ..declined import Declined
from ..profile_view import EstimatedSaving, Evidence
from .dataflow import Dataflow
from .library_model import GATE_READERS, GATES, MATRIX_GATES
from .program import Program, last_name, walk

# From this width on, a dense gate costs more than all the other gates of a layer.
FEWEST_DENSE_QUBITS = 8


def gate_of(program: Program, node: ast.AST) -> str:
    """Return the lower-case name of the gate that a statement or its call applies, or "" if it applies none."""
    call = node.value if isinstance(node, ast.Expr) else node
    if not (isinstance(call, ast.Call) and call.args and isinstance(program.parents[call], ast.Expr)):
        return ""
    name = last_name(call.func).lower()
    return name if name in GATES and circuit_of(call) and not program.qualified(call.func) else ""


def circuit_of(call: ast.AST) -> str:
    """Return `a.c` for `a.c.h(0)`."""
    return (dotted(getattr(call, "func", call)) or "").rpartition(".")[0]


def qubits_of(call: ast.Call) -> list[str]:
    return [ast.unparse(x) for x in call.args]


def matrix_of(program: Program, call: ast.Call) -> ast.expr | None:
    """Return `m` for `c.any(0, 1, unitary=m)`."""
    options = {x.arg: x.value for x in call.keywords if x.arg != "name"}
    return options["unitary"] if gate_of(program, call) in MATRIX_GATES and list(options) == ["unitary"] else None


def ran_on(evidence: Evidence, calls: Iterable[ast.Call], *classes: str) -> bool:
    """Return whether some of the calls ran in the profile, and only on circuits of these classes."""
    seen = [facts.receiver for call in calls if (facts := evidence.call(call))]
    return bool(seen) and all(kind and kind.detail.partition(" ")[0] in classes for kind in seen)


def check_classes(dataflow: Dataflow, calls: Iterable[ast.Call], *classes: str) -> None:
    """Decline unless the source shows that these methods are only ever called on circuits of these classes."""
    for call in calls:
        found = dataflow.aliases.circuit_classes(getattr(call.func, "value", call.func))
        if not found or not found.issubset(classes):
            raise Declined(f"in another run, the circuit at line {call.lineno} may be no plain {' or '.join(classes)}")


def shape_in(kind: Kind | None) -> list[int] | None:
    """Return the shape of a number or an array that the profile saw."""
    if kind and kind.name in ("array", "numpy"):
        return [int(size) for size in re.findall(r"\d+", kind.detail.partition("[")[2])]
    return [] if kind and kind.name in ("int", "float") else None


def shape_at(evidence: Evidence, gate: ast.Call, node: ast.expr) -> list[int] | None:
    """Return the shape that `x` or `x[i, j]` had at a gate, or None if the profile does not tell."""
    indices: list[ast.expr] = []
    while isinstance(node, ast.Subscript):
        indices += getattr(node.slice, "elts", [node.slice])
        node = node.value
    seen = facts.variables if (facts := evidence.call(gate)) else {}
    are_numbers = all(seen.get(x.id) == Kind("int") for x in walk(indices, ast.Name))
    is_arithmetic = all(isinstance(x, ast.Name | ast.BinOp) or _is_integer(x) for x in walk(indices, ast.expr))
    shape = shape_in(seen.get(ast.unparse(node)))
    return shape[len(indices) :] if shape is not None and are_numbers and is_arithmetic else None


def _is_integer(node: ast.expr) -> bool:
    return isinstance(node, ast.UnaryOp) or (isinstance(node, ast.Constant) and isinstance(node.value, int))


def gate_width(evidence: Evidence, gate: ast.Call) -> int:
    """Return the most qubits that a gate was given in the profile."""
    facts = evidence.call(gate)
    return sum(map(str.isdigit, facts.arguments)) if facts else 0


def cost_of_circuits(evidence: Evidence, gates: list[CallFacts]) -> tuple[EstimatedSaving, float]:
    """Return the cost of the circuits that hold some gates, and those gates' fraction of all their gates."""
    # Outside a JAX transformation, a gate is paid for by the call that asks for a result.
    kinds = {facts.receiver for facts in gates if facts.direct_calls}
    calls = gates + [facts for facts in evidence.record.calls if facts.receiver and facts.receiver in kinds]
    count = sum(facts.gates for facts in gates)
    return evidence.cost_behind(calls), count / max(1, count, sum(x.gates for x in evidence.drivers(calls)))


@functools.lru_cache(maxsize=8)
def _gate_reader(evidence: Evidence, also: tuple[str, ...]) -> str:
    program = evidence.program
    circuits = {circuit_of(call) for call in program.own(ast.Call) if gate_of(program, call)}
    for node in walk(program.tree, ast.AST):
        name = node.arg if isinstance(node, ast.keyword) else last_name(node)
        facts = evidence.call(program.parents.get(node, node))
        on_circuit = circuit_of(node) in circuits or (facts and facts.receiver and facts.receiver.name == "circuit")
        if name in also and isinstance(node, ast.Attribute):
            on_circuit = on_circuit or any(evidence.dataflow.aliases.circuit_classes(node.value))
        is_ours = name not in program.names or name in program.imports or not isinstance(node, ast.Name)
        if (name in GATE_READERS and is_ours) or (name in also and (on_circuit or isinstance(node, ast.keyword))):
            return f"{name} at line {getattr(node, 'lineno', 0)} depends on the gates as they are written"
    return ""


def check_gates_unread(evidence: Evidence, also: Collection[str] = ()) -> None:
    """Decline if the script looks at the gates of a circuit, or uses one of the names in `also` on one."""
    if reason := _gate_reader(evidence, tuple(also)):
        raise Declined(reason)
