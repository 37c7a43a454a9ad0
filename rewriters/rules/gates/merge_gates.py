"""Consecutive gates on one qubit, or on one pair, become one gate, and equal runs are built as one batch.

TensorCircuit builds each rotation from a dozen operations, which XLA compiles one by one. Here the loops stay and
only collect their gates. Each run, such as rz ry rz, rxx ryy rzz or a KAK sequence, is multiplied out once for all
its places with `vmap`, and applied with `any`. The circuit remains a plain `tc.Circuit`, so it may be wide. A
script that counts, draws, exports or inverts its gates, or adds noise by their names, is left alone.

Proved from the source: the block does nothing with any circuit but apply gates to this one.

Checked when the script runs: the circuit is a `Circuit` or `DMCircuit` of qubits without truncation, on NumPy or
JAX; otherwise the block gets the circuit itself. A gate with other options is applied as it was written.
"""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator

from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.gate_calls import check_gates_unread, circuit_of, cost_of_circuits, gate_of, qubits_of, ran_on
from ...analysis.library_model import ROTATIONS
from ...analysis.program import Program, has_plain_arguments, position, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from ...source_text import Edit, indented

# A batch costs about as much as two runs, and narrower circuits have only one or two runs.
FEWEST_ROTATIONS = 8
FEWEST_QUBITS = 3
# A rotation takes about as long to stage as this many fixed gates.
ROTATION_WEIGHT = 3
# Beyond this width, a call's time goes into the state and not into the matrices.
MOST_CHEAP_QUBITS = 12
# Code in these may run after the block, or go on after it has failed.
_DEFERRING = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp, ast.Yield, ast.YieldFrom, ast.Try, ast.With)

Region = tuple[str, list[ast.stmt], list[ast.Call]]  # a circuit, statements that only apply gates to it, the gates


def _parameter(dataflow: Dataflow, call: ast.AST, use: ast.expr) -> tuple[ast.FunctionDef, str] | None:
    """Return the user's function that a statement hands a circuit to, and the circuit's name there."""
    if not (isinstance(call, ast.Call) and use in call.args and has_plain_arguments(call)):
        return None
    variable = dataflow.variable_of(call.func) if isinstance(dataflow.program.parents[call], ast.Expr) else None
    bound = dataflow.bindings.get(variable, []) if variable else []
    if len(bound) != 1 or not isinstance(function := bound[0], ast.FunctionDef) or function.decorator_list:
        return None
    names = [x.arg for x in function.args.posonlyargs + function.args.args][isinstance(call.func, ast.Attribute) :]
    return (function, names[call.args.index(use)]) if len(call.args) <= len(names) else None


def _gates(dataflow: Dataflow, statement: ast.stmt, circuit: str, seen: tuple[ast.AST, ...]) -> list[ast.Call] | None:
    """Return the gates that a statement applies to a circuit, or None if it may do anything else with it."""
    program, gates = dataflow.program, []
    uses = [x for x in walk(statement, ast.expr) if dotted(x) == circuit]
    calls = [x for x in walk(statement, ast.Call) if gate_of(program, x)]
    if any(circuit_of(x) != circuit for x in calls) or any(isinstance(x, _DEFERRING) for x in ast.walk(statement)):
        return None
    if any(circuit.startswith(f"{x.id}.") and isinstance(x.ctx, ast.Store) for x in walk(statement, ast.Name)):
        return None
    if any(x.name == circuit.rpartition(".")[2] for x in dataflow.captured_by(dataflow.reach([statement])[1:])):
        return None
    for use in uses:
        parent = program.parents[use]
        if (call := next((x for x in calls if x.func is parent), None)) is not None:
            gates.append(call)
        elif (handed := _parameter(dataflow, parent, use)) and handed[0] not in seen:
            function, name = handed
            body = [x for x in function.body if not (isinstance(x, ast.Return) and dotted(x.value or x) == name)]
            found = [_gates(dataflow, inner, name, (*seen, function)) for inner in body]
            if None in found:
                return None
            gates += [gate for part in found for gate in part or []]
        else:
            return None
    return gates


def _regions(dataflow: Dataflow, block: list[ast.stmt]) -> Iterator[Region]:
    """Yield the longest runs of statements that loop over rotations, in a block or else in the blocks within it."""
    program, free = dataflow.program, list(block)
    calls = [x for x in walk(block, ast.Call) if isinstance(program.parents[x], ast.Expr)]
    handed = [x for call in calls for x in call.args if _parameter(dataflow, call, x)]
    names = [circuit_of(x) for x in calls if gate_of(program, x)] + [dotted(x) for x in handed]
    mentions = defaultdict(list)
    for index, statement in enumerate(block):
        for node in walk(statement, ast.expr):
            mentions[dotted(node)].append(index)
    for circuit in (name for name in dict.fromkeys(names) if name in mentions and name):
        run = block[mentions[circuit][0] : mentions[circuit][-1] + 1]
        gates = {x: _gates(dataflow, x, circuit, ()) if x in free else None for x in run}
        for _, group in itertools.groupby(run, lambda x, gates=gates: gates[x] is None):  # type: ignore[misc]
            applying = [x for x in group if gates[x]]
            found = [gate for x in applying for gate in gates[x] or []]
            if any(gate_of(program, x) in ROTATIONS and _repeats(program, x, applying) for x in found):
                statements = block[block.index(applying[0]) : block.index(applying[-1]) + 1]
                free = [x for x in free if x not in statements]
                yield circuit, statements, found
    for statement in free:
        for field in ("body", "orelse", "finalbody"):
            yield from _regions(dataflow, getattr(statement, field, []))


def _repeats(program: Program, gate: ast.Call, statements: list[ast.stmt]) -> bool:
    is_ranged = any(isinstance(x, ast.Call | ast.List) for x in gate.args)
    loops = [x for x in program.loops_around(gate) if not program.contains(x, statements[0]) or x is statements[0]]
    is_elsewhere = not any(program.contains(x, gate) for x in statements)
    return is_ranged or bool(loops) or (is_elsewhere and bool(walk(statements, ast.For)))


def _unmerged(dataflow: Dataflow) -> list[Region]:
    program = dataflow.program
    collected = {dotted(x.optional_vars) for x in walk(program.tree, ast.withitem) if x.optional_vars}
    own = set(program.own(ast.stmt))
    regions = [x for x in _regions(dataflow, program.tree.body) if x[0] not in collected and x[1][0] in own]
    return sorted(regions, key=lambda region: position(region[1][0]))


def find(program: Program) -> list[ast.stmt]:
    """Return the first run of gates; the others change with it."""
    return [statements[0] for _, statements, _ in _unmerged(dataflow_of(program))[:1]]


def _count(evidence: Evidence, gates: list[ast.Call]) -> int:
    return sum(facts.gates for gate in set(gates) if (facts := evidence.call(gate)))


def _is_hot(evidence: Evidence, region: Region) -> bool:
    program, (_, statements, gates) = evidence.program, region
    rotations = [x for x in gates if gate_of(program, x) in ROTATIONS]
    # The same circuit may go by a second name.
    aliases, methods = evidence.dataflow.aliases, {gate.func for gate in gates}
    others = [x for x in walk(evidence.dataflow.reach(statements), ast.Attribute) if x not in methods]
    if any(aliases.circuit_classes(x.value) - {""} for x in others):
        return False
    strings = [x for x in walk(statements, ast.Constant) if x.lineno != x.end_lineno]  # indenting would change them
    return (
        not strings
        and ran_on(evidence, gates, "Circuit", "DMCircuit2")
        and _count(evidence, rotations) >= FEWEST_ROTATIONS
    )


def _wrap(patch: Patch, region: Region, helper: str, name: str, comment: str) -> None:
    (circuit, statements, _), source = region, patch.source
    if not all(map(source.stands_alone, statements)):
        raise Declined(f"the gates from line {statements[0].lineno} on share a line with another statement")
    start, stop = source.span(statements[0])[0], source.span(statements[-1])[1]
    margin, uses = source.indentation(statements[0]), [x for x in walk(statements, ast.expr) if dotted(x) == circuit]
    body = source.block(statements, [source.replacing(x, name) for x in uses])
    text = patch.function(f"{comment}\nwith {helper}({circuit}) as {name}:".lstrip(), body)
    patch.edits.append(Edit(start, stop, indented(text, margin) + "\n"))


def rewrite(first: ast.stmt, evidence: Evidence) -> list[Proposal]:
    program, circuits = evidence.program, evidence.record.circuits
    regions = [x for x in _unmerged(evidence.dataflow) if _is_hot(evidence, x)]
    # A helper's gates are collected by its caller.
    reached = [function for _, statements, _ in regions for function in evidence.dataflow.reach(statements)]
    regions = [x for x in regions if program.function_of(x[1][0]) not in reached]
    if not regions or circuits.backend not in ("jax", "numpy") or circuits.qubits < FEWEST_QUBITS:
        return []
    check_gates_unread(evidence)
    patch = Patch(program, regions[0][1][0])
    helper, name = patch.inline("merged_gates"), patch.fresh("collected")
    comment = "# Neighbouring gates are merged, and their matrices are built in batches."
    for region in regions:
        _wrap(patch, region, helper, name, comment if region is regions[0] else "")
    gates = {gate: facts for region in regions for gate in region[2] if (facts := evidence.call(gate))}
    cost, fraction = cost_of_circuits(evidence, [x for gate, x in gates.items() if gate_of(program, gate) in ROTATIONS])
    fraction = ROTATION_WEIGHT * fraction / (1 + (ROTATION_WEIGHT - 1) * fraction)
    saved_pairs = cost_of_circuits(evidence, [x for gate, x in gates.items() if _extends_pair(program, gate)])[1]
    is_cheap = evidence.on_jax and circuits.qubits <= MOST_CHEAP_QUBITS
    saving = cost.times(
        0.65 * fraction if evidence.on_jax else 0.0, max(0.4 * fraction if is_cheap else 0.0, 0.6 * saved_pairs)
    )
    return [Proposal.of(patch, first, "neighbouring gates are merged, and built in batches", comment, saving)]


def _extends_pair(program: Program, gate: ast.Call) -> bool:
    """Return whether an earlier gate of the same block acts on the same two qubits."""
    statement = program.statement_of(gate)
    block = program.block_of(statement)
    earlier = [x.value for x in block[: block.index(statement)] if isinstance(x, ast.Expr)]
    pairs = [set(qubits_of(x)) for x in earlier if isinstance(x, ast.Call) and gate_of(program, x)]
    return len(gate.args) == 2 and set(qubits_of(gate)) in pairs


RULE = Rule(
    name="merge_gates",
    summary="Merge neighbouring gates, and build their matrices in batches.",
    tradeoff="The script carries a helper, and the circuit lists `any` gates in place of the rotations.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
