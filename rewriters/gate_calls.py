"""Calls that apply gates, and the uses of a circuit that would notice if other gates took their place."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence

from ..probes.harness.records import CallFacts, Kind
from ..probes.harness.sites import dotted
from .evidence import Evidence, Stake
from .patch import Declined, Patch
from .program import Program, last_name, walk
from .source import Edit, indented

ROTATIONS = frozenset("r cr u cu rx ry rz phase rxx ryy rzz cphase crx cry crz orx ory orz iswap exp exp1 su4".split())
MATRICES = frozenset(["any", "unitary"])
GATES = ROTATIONS.union(
    MATRICES,
    "i x y z h t s td sd tdg sdg wroot cnot cx cz swap cy ox oy oz toffoli ccnot ccx fredkin cswap".split(),
    "multicontrol mpo diagonal rzm cmz".split(),
)
# From this width on, a dense gate costs more than all the other gates of a layer.
FEWEST_DENSE_QUBITS = 8
# These count, draw, export, invert or add noise gate by gate, and go by the gates' names.
_GATE_READERS = frozenset(
    "to_qir _qir _nodes gate_count gate_count_by_condition gate_summary draw tex vis_tex to_graphviz to_qiskit to_cirq "
    "to_openqasm to_openqasm_file to_json inverse noise_conf NoiseConf circuit_with_noise submit_task "
    "batch_expectation_ps simple_compile default_compile qiskit_compile DefaultCompiler spd_propagation "
    "pauli_propagation".split()
)


def gate_of(program: Program, node: ast.AST) -> str:
    """The gate that a statement or its call applies, in lower case; empty if it looks like none."""
    call = node.value if isinstance(node, ast.Expr) else node
    if not (isinstance(call, ast.Call) and call.args and isinstance(program.parents[call], ast.Expr)):
        return ""
    name = last_name(call.func).lower()
    return name if name in GATES and circuit_of(call) and not program.qualified(call.func) else ""


def circuit_of(call: ast.AST) -> str:
    """`a.c` of `a.c.h(0)`."""
    return (dotted(getattr(call, "func", call)) or "").rpartition(".")[0]


def qubits_of(call: ast.Call) -> list[str]:
    return [ast.unparse(x) for x in call.args]


def matrix_of(program: Program, call: ast.Call) -> ast.expr | None:
    """`m` of `c.any(0, 1, unitary=m)`."""
    options = {x.arg: x.value for x in call.keywords if x.arg != "name"}
    return options["unitary"] if gate_of(program, call) in MATRICES and list(options) == ["unitary"] else None


def ran_on(evidence: Evidence, calls: Iterable[ast.Call], *classes: str) -> bool:
    """Whether some of the calls ran, and only on circuits of these classes."""
    seen = [facts.receiver for call in calls if (facts := evidence.call(call))]
    return bool(seen) and all(kind and kind.detail.partition(" ")[0] in classes for kind in seen)


def shape_in(kind: Kind | None) -> list[int] | None:
    """The shape of a number or an array of the profile."""
    if kind and kind.name in ("array", "numpy"):
        return [int(size) for size in re.findall(r"\d+", kind.detail.partition("[")[2])]
    return [] if kind and kind.name in ("int", "float") else None


def shape_at(evidence: Evidence, gate: ast.Call, node: ast.expr) -> list[int] | None:
    """The shape that `x` or `x[i, j]` had at a gate; None if the profile does not tell."""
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
    """The most qubits that a gate was given."""
    facts = evidence.call(gate)
    return sum(map(str.isdigit, facts.arguments)) if facts else 0


def cost_of_circuits(evidence: Evidence, gates: list[CallFacts]) -> tuple[Stake, float]:
    """What it costs to build and evaluate the circuits of some gates, and those gates' share of all."""
    # Outside a JAX transformation, a gate is paid for by the call that asks for a result.
    kinds = {facts.receiver for facts in gates if facts.direct_calls}
    calls = gates + [facts for facts in evidence.record.calls if facts.receiver and facts.receiver in kinds]
    count = sum(facts.gates for facts in gates)
    return evidence.cost_behind(calls), count / max(1, count, sum(x.gates for x in evidence.drivers(calls)))


def check_gates_unread(evidence: Evidence, also: Collection[str] = ()) -> None:
    """Declines if the script looks at the gates of a circuit, or uses one of the names in `also` on one."""
    program = evidence.program
    circuits = {circuit_of(call) for call in program.own(ast.Call) if gate_of(program, call)}
    for node in walk(program.tree, ast.AST):
        name = node.arg if isinstance(node, ast.keyword) else last_name(node)
        facts = evidence.call(program.parents.get(node, node))
        on_circuit = circuit_of(node) in circuits or (facts and facts.receiver and facts.receiver.name == "circuit")
        is_ours = name not in program.names or name in program.imports or not isinstance(node, ast.Name)
        if (name in _GATE_READERS and is_ours) or (name in also and (on_circuit or isinstance(node, ast.keyword))):
            raise Declined(f"{name} at line {getattr(node, 'lineno', 0)} depends on the gates as they are written")


def replace_gates(patch: Patch, gates: Sequence[ast.AST], text: str) -> None:
    """Put some lines in the place of neighbouring statements, and keep the comments above them."""
    first, last = (patch.program.statement_of(x) for x in (gates[0], gates[-1]))
    if not (patch.source.stands_alone(first) and patch.source.stands_alone(last)):
        raise Declined(f"line {first.lineno} holds several statements")
    lines = indented(text, patch.source.indentation(first)).lstrip()
    patch.edits.append(Edit(patch.source.start(first), patch.source.stop(last), lines))
