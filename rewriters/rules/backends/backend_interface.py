"""A circuit function that TensorFlow or PyTorch differentiates runs on JAX, behind TensorCircuit's interface.

The function is wrapped in `tc.interfaces.torch_interface` or `tensorflow_interface`. The model's other layers, its
optimizer and its random numbers stay in TensorFlow or PyTorch. The back end becomes JAX, so the script may build no
other circuit outside the function. Its arguments have to be tensors.

Proved from the source: the function meets the conditions of the rule `backend`, and the script does not choose its
back end as it runs.
"""

import ast

from ...analysis.library_model import FRAMEWORKS, framework_differentiates
from ...analysis.program import Program, position, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from . import backend
from ._port_to_jax import Move, transformed, uses_of

# The same on every back end.
_NEUTRAL = ("set_backend", "set_dtype", "set_contractor", "backend.", "templates.graphs.", "templates.dataset.")


def find(program: Program) -> list[ast.Call]:
    return backend.find(program) if framework_differentiates(program) else []


def _entry(evidence: Evidence) -> tuple[ast.AST, Move]:
    """Return the outermost function that JAX can take whole."""
    program, dataflow = evidence.program, evidence.dataflow
    assigned = [x for x in transformed(dataflow) if isinstance(program.parents[x], ast.Assign)]
    functions = [x for x in program.own(ast.FunctionDef) if not isinstance(program.parents[x], ast.ClassDef)]
    reason = Declined("the circuit is not built in a function of its own")
    for root in sorted([*assigned, *functions], key=lambda x: -len(dataflow.reach([x]))):
        if dataflow.builds_circuit([root]):
            try:
                return root, Move(evidence, [root])
            except Declined as declined:
                reason = declined
    raise reason


def _outside(evidence: Evidence, move: Move) -> list[ast.expr]:
    """Return what stays with the framework: all but the circuit function and the operators that only it reads."""
    program, dataflow = evidence.program, evidence.dataflow
    staying = set(program.own(ast.expr)).difference(walk(move.trees, ast.expr))
    read = {dataflow.variable_of(x) for x in staying if isinstance(getattr(x, "ctx", None), ast.Load)}
    for statement in program.own(ast.Assign):
        names = [program.qualified(call.func) for call in walk(statement, ast.Call)]
        is_operator = any(name.startswith("tensorcircuit.quantum.") for name in names)
        if is_operator and read.isdisjoint(map(dataflow.variable_of, statement.targets)):
            staying -= set(walk(statement, ast.expr))
    return sorted(staying, key=position)


def _interface(patch: Patch, evidence: Evidence, root: ast.AST, name: str) -> str:
    tc, uses = patch.module("tensorcircuit"), uses_of(evidence, root).values()
    on_torch = evidence.record.circuits.backend == "pytorch"
    for facts in uses:
        kinds = {argument.kind.name for argument in facts.arguments.values()}
        if not all(map(str.isdigit, facts.arguments)) or not kinds <= ({"array"} if on_torch else {"array", "numpy"}):
            raise Declined(f"the interface passes only tensors, by position, and {facts.label} takes more")
        if facts.result and facts.result.name != "array":
            raise Declined(f"{facts.label} returns more than one tensor")
    if on_torch:
        return f"{tc}.interfaces.torch_interface({name}, jit=True)"
    is_complex = any(facts.result and "complex" in facts.result.detail for facts in uses)
    return f"{tc}.interfaces.tensorflow_interface({name}, {tc}.{'dtypestr' if is_complex else 'rdtypestr'}, jit=True)"


def rewrite(setting: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, dataflow, framework = evidence.program, evidence.dataflow, evidence.record.circuits.backend
    if framework not in FRAMEWORKS or not backend.needs_framework(evidence):
        return []
    evidence.check_backend()
    root, move = _entry(evidence)
    statement = program.statement_of(root)
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    name = ast.unparse(target) if target else getattr(root, "name", "")
    entry = dataflow.variable_of(target) if target else dataflow.resolve(name, statement)
    if not name.isidentifier() or entry is None or len(dataflow.bindings[entry]) > 1:
        raise Declined("the circuit function has no name of its own")
    patch = Patch(program, min([setting, *move.trees], key=position))
    move.translate(patch, handles=False)
    patch.replace(setting, f'{program.source.code(setting.func)}("jax")')
    for node in walk(move.trees, ast.expr):
        if program.qualified(node) == "tensorflow.function":
            raise Declined(f"line {node.lineno} compiles a part of the circuit function with tf.function")
    bridged = patch.fresh(f"{name}_{'torch' if framework == 'pytorch' else 'tf'}")
    for node in _outside(evidence, move):
        library = program.qualified(node.func).partition("tensorcircuit.")[2] if isinstance(node, ast.Call) else ""
        if library and not library.startswith(_NEUTRAL):
            raise Declined(f"line {node.lineno} uses {library} outside the circuit function, on the old back end")
        if isinstance(node, ast.Attribute) and dataflow.backend_method(node) and dataflow.is_backend(node.value):
            if dataflow.backend_transform(node) and framework == "pytorch":
                raise Declined(f"the transform at line {node.lineno} cannot pass through the interface")
            patch.replace(node.value, f'{patch.module("tensorcircuit")}.get_backend("{framework}")')
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            if dataflow.variable_of(node) == entry:
                patch.replace(node, bridged)
            elif any(x in move.trees and dataflow.builds_circuit([x]) for x in dataflow.reach([node])[1:2]):
                raise Declined(f"line {node.lineno} uses {node.id} on the old back end as well")
    comment = "# The circuit is compiled by JAX, and differentiated through the interface."
    gap = "\n" * (1 if program.source.indentation(statement) else 2) if target is None else ""
    patch.insert_after(statement, f"{gap}{comment}\n{bridged} = {_interface(patch, evidence, root, name)}")
    # The backward pass is not charged to the function's calls, and takes at least as long.
    saving = sum(map(cost, evidence.drivers([x for x in evidence.record.calls if x.gates])), EstimatedSaving())
    return [Proposal.of(patch, setting, f"{name} runs on JAX", comment, saving.times(backend.STAGING_FRACTION, 1.5))]


RULE = Rule(
    name="backend_interface",
    summary="Run the circuit on JAX, inside a model that TensorFlow or PyTorch trains.",
    tradeoff="The function and its gradient are compiled once each, and tensors are copied on each call.",
    find=find,
    rewrite=rewrite,
    followers=("compiler", "scan_layers"),
    needs_jax=False,
)
