"""A parameter vector that is sliced by offsets or counters is cut into its blocks once, inside the function.

For each `params[k : k + 3]`, the gradient holds a vector of the full length that is zero elsewhere. XLA merges the
sum of these vectors and the gradients of all gates into one huge operation, which takes very long to compile. The
rule splits the vector in one operation, and keeps XLA from merging across it. The function still takes and
differentiates the flat vector, as SciPy needs it, and the indices stay as they are written. Arrays with more axes
gain in the same way.

Proved from the source: the name is not bound anew between the cut and its uses.

Checked when the script runs: the array is traced, and the index is a whole block. Anything else is indexed as
before.
"""

import ast
import math
import re
from collections import defaultdict

from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.gate_calls import cost_of_circuits, gate_of, ran_on, shape_in
from ...analysis.library_model import ROTATIONS
from ...analysis.program import Program, last_name, position, walk
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from ...source_text import Edit

# The fused kernel of fewer rotations compiles quickly.
FEWEST_ROTATIONS = 16
# An array with more entries than this for each rotation is data, and would be cut for nothing.
MOST_ENTRIES_PER_ROTATION = 16
_CLASSES = ("Circuit", "DMCircuit2", "MPSCircuit", "special")
GRADIENTS = re.compile(r"grad|vvag|vjp|jacrev|scipy_(optimize_)?interface|torch_interface|tensorflow_interface")


def _rotations(program: Program, use: ast.AST) -> list[ast.Call]:
    """Return the rotations of the innermost loop around a use, or else of its statement."""
    around = next((x for x in program.loops_around(use) if isinstance(x, ast.For)), program.statement_of(use))
    return [x for x in walk(around, ast.Call) if gate_of(program, x) in ROTATIONS]


def _binding(dataflow: Dataflow, use: ast.Name) -> ast.arg | ast.Name | None:
    """Return the parameter or assignment, in its own function, that a name is sure to have its value from."""
    program, function = dataflow.program, dataflow.program.function_of(use)
    variable = dataflow.resolve(use.id, use)
    bindings = sorted(dataflow.bindings[variable], key=position)
    earlier = [x for x in bindings if position(x) < position(program.statement_of(use))]
    if variable.scope is not function or not isinstance(function, ast.FunctionDef) or not earlier:
        return None
    last = earlier[-1]
    if walk(function, ast.Nonlocal) or any(
        program.contains(loop, x) and not program.contains(loop, last)
        for loop in program.loops_around(use)
        for x in bindings
    ):
        return None
    if isinstance(last, ast.arg):
        return last
    statement = program.statement_of(last)
    is_sure = isinstance(statement, ast.Assign) and any(program.contains(x, use) for x in program.block_of(statement))
    return last if is_sure and isinstance(last, ast.Name) else None


def sliced(dataflow: Dataflow) -> dict[ast.arg | ast.Name, list[ast.Name]]:
    """Return by binding the uses of an array that pick angles out of it."""
    program, found = dataflow.program, defaultdict(list)
    for node in program.own(ast.Subscript):
        use = node.value
        if isinstance(use, ast.Name) and isinstance(node.ctx, ast.Load) and (gates := _rotations(program, use)):
            is_qubit = any(program.contains(x, use) for gate in gates for x in gate.args)
            binding = None if is_qubit else _binding(dataflow, use)
            assigned = getattr(program.parents[binding], "value", None) if binding else None
            if binding and not last_name(getattr(assigned, "func", node)).startswith("in_blocks"):
                found[binding].append(use)
    return found


def find(program: Program) -> list[ast.Name]:
    """Return the first slice in a script that takes gradients; the others change with it."""
    if not any(GRADIENTS.search(last_name(x.func)) for x in program.own(ast.Call)):
        return []
    return [uses[0] for uses in sliced(dataflow_of(program)).values() if any(map(program.loops_around, uses))][:1]


def _join_indices(patch: Patch, use: ast.Name, integers: set[str]) -> None:
    """Turn `p[a][b]` into `p[a, b]`, since otherwise only the rows would be cut."""
    chain: list[ast.Subscript] = []
    for outer in patch.program.ancestors(use):
        if not (isinstance(outer, ast.Subscript) and outer.value is (chain[-1] if chain else use)):
            break
        arithmetic = ast.BinOp | ast.Constant | ast.Name
        if not all(isinstance(x, arithmetic) and last_name(x) in integers | {""} for x in walk(outer.slice, ast.expr)):
            break
        chain.append(outer)
    for inner in chain[:-1]:
        start, stop = patch.source.stop(inner) - 1, patch.source.stop(inner) + 1
        if patch.source.text[start:stop] == "][":
            patch.edits.append(Edit(start, stop, ", "))


def rewrite(first: ast.Name, evidence: Evidence) -> list[Proposal]:
    program, chosen, gates = evidence.program, [], set[ast.Call]()
    for binding, uses in sliced(evidence.dataflow).items():
        rotations = {gate for use in uses for gate in _rotations(program, use)}
        calls = [facts for gate in rotations if (facts := evidence.call(gate))]
        seen = {name: kind for facts in calls for name, kind in facts.variables.items()}
        shape, staged = shape_in(seen.get(uses[0].id)), sum(x.gates - x.eager_gates for x in calls)
        if shape and math.prod(shape) <= MOST_ENTRIES_PER_ROTATION * staged and ran_on(evidence, rotations, *_CLASSES):
            chosen.append((binding, uses, {name for name, kind in seen.items() if kind.name == "int"}))
            gates |= rotations
    calls = [facts for gate in gates if (facts := evidence.call(gate))]
    if sum(x.gates - x.eager_gates for x in calls) < FEWEST_ROTATIONS:
        return []
    patch = Patch(program, min((binding for binding, _, _ in chosen), key=position))
    helper, comment = patch.inline("in_blocks"), "# The parameters are cut into blocks once, not sliced for each gate."
    for binding, uses, integers in chosen:
        name, home = patch.fresh(f"{uses[0].id}_blocks"), program.statement_of(binding)
        block = home.body if isinstance(home, ast.FunctionDef) else program.block_of(home)
        lines = (f"{comment}\n" if binding is chosen[0][0] else "") + f"{name} = {helper}({uses[0].id})"
        patch.insert_before(next(x for x in block if program.contains(x, uses[0])), lines)
        for use in uses:
            patch.replace(use, name)
            _join_indices(patch, use, integers)
    cost, fraction = cost_of_circuits(evidence, calls)
    saving = cost.times(0.5 * min(1.0, 2 * fraction), 0.0)
    return [Proposal.of(patch, first, "the parameters are cut into blocks once", comment, saving)]


RULE = Rule(
    name="parameter_blocks",
    summary="Cut a parameter vector into blocks once, instead of slicing it for each gate.",
    tradeoff="XLA fuses less, so each call may be a little slower.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
)
