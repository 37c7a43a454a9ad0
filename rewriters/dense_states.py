"""Where a script's dense states go, and when a contraction without them is likely to be cheaper."""

import ast
import math

from .evidence import Evidence, Stake
from .program import COMPREHENSIONS, is_call_of, walk
from .variables import Variables

# Below, the state costs less than the Python that sets up one more network.
FEWEST_QUBITS = 16
# In gates for each qubit of width; a ladder of CNOTs alone is one. A deeper network is as wide as the state.
DEEPEST = 2
SAVED_SHARE = 0.8
# From here on, the state outweighs the imports in memory.
MEMORY_QUBITS = 22


def reads_state(node: ast.AST, *methods: str) -> bool:
    """`c.state()`, `c.wavefunction()`, or one of some other methods."""
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not (node.args or node.keywords)
    return is_method and is_call_of(node, "state", "wavefunction", *methods)


def _only_uses(variables: Variables, name: str, binding: ast.AST) -> list[ast.Name] | None:
    variable = variables.resolve(name, binding)
    if variables.bindings[variable] != [binding] or isinstance(variable.scope, ast.ClassDef):
        return None
    names = [x for x in walk(variables.program.tree, ast.Name) if x.id == name and x is not binding]
    return [x for x in names if variables.of(x) == variable]


def _next_holders(variables: Variables, value: ast.expr) -> list[ast.expr] | None:
    program = variables.program
    parent, target = program.parents[value], None
    if isinstance(parent, ast.Assign) and len(parent.targets) == 1:
        target = parent.targets[0]
    elif isinstance(parent, ast.Tuple) and isinstance(outer := program.parents[parent], ast.Assign):
        targets = getattr(outer.targets[0], "elts", [])
        if outer.value is parent and len(outer.targets) == 1 and len(targets) == len(parent.elts):
            target = targets[parent.elts.index(value)]
    elif isinstance(parent, ast.Return) and isinstance(function := program.function_of(parent), ast.FunctionDef):
        is_plain = not function.decorator_list and walk(function, ast.Return) == [parent]
        names = _only_uses(variables, function.name, function) if is_plain else None
        calls = [x for name in names or [] if isinstance(x := program.parents[name], ast.Call) and x.func is name]
        is_recursive = any(program.contains(function, call) for call in calls)
        return [*calls] if names and len(calls) == len(names) and not is_recursive else None
    return [*(_only_uses(variables, target.id, target) or [])] if isinstance(target, ast.Name) else None


def final_uses(variables: Variables, value: ast.expr, passed: tuple[ast.expr, ...] = ()) -> list[ast.expr]:
    """The expressions that hold a value where it is used, after temporaries and plain functions have handed it on."""
    holders = None if value in passed else _next_holders(variables, value)
    return [use for x in holders for use in final_uses(variables, x, (*passed, value))] if holders else [value]


def receiver_width(evidence: Evidence, call: ast.Call, *classes: str) -> int:
    """The qubits of the circuit whose method is called; 0 unless it is of one of these classes."""
    facts = evidence.call(call)
    name, _, width = (facts.receiver.detail if facts and facts.receiver else "").partition(" ")
    return int(width) if name in classes else 0


def _trips(evidence: Evidence, head: ast.expr | None) -> int:
    """The profile knows only the loops that do circuit work; for the others, the source must tell."""
    if head and (facts := evidence.loop(head)):
        return facts.total or facts.trips // max(1, facts.entries)
    if isinstance(head, ast.Tuple | ast.List):
        return len(head.elts)
    if isinstance(head, ast.Name):
        return 1
    bound = head.args[-1] if isinstance(head, ast.Call) and is_call_of(head, "range") and head.args else None
    qubits, written = evidence.record.circuits.qubits, getattr(bound, "value", None)
    return written if isinstance(written, int) else qubits if isinstance(bound, ast.Name) else 1 << qubits


def repetitions(evidence: Evidence, node: ast.AST, beside: list[ast.AST]) -> int:
    """How often a node runs in the loops around it that hold none of the others."""
    program = evidence.program
    loops = [x for x in program.loops_around(node) if not any(program.contains(x, other) for other in beside)]
    clauses = [x for loop in loops for x in (loop.generators if isinstance(loop, COMPREHENSIONS) else [loop])]
    return math.prod(_trips(evidence, getattr(x, "iter", None) or getattr(x, "test", None)) for x in clauses)


def networks_pay(evidence: Evidence, qubits: int, networks: int) -> bool:
    """Whether so many contractions to a number are likely to cost less than one state."""
    is_shallow = evidence.record.circuits.depth <= DEEPEST * qubits
    return is_shallow and qubits >= FEWEST_QUBITS and networks <= 2 << (qubits - FEWEST_QUBITS)


def stake_of(evidence: Evidence, calls: list[ast.Call], qubits: int) -> Stake:
    behind = evidence.cost_behind([facts for call in calls if (facts := evidence.call(call))])
    return behind.times(0, SAVED_SHARE, SAVED_SHARE * (qubits >= MEMORY_QUBITS))
