"""A circuit function that TensorFlow or PyTorch differentiates runs on JAX, behind TensorCircuit's interface.

The layers, the optimizer and the random stream stay the framework's. The back end becomes JAX, so
the script may build no other circuit outside the function. Its arguments have to be tensors.
"""

import ast

from . import backend
from .backend_move import Move, uses_of
from .backend_names import PACKAGES, builds_circuit, differentiates, is_handle, method_of, transform_of, transformed
from .evidence import Evidence, Stake, cost
from .patch import Declined, Patch
from .program import Program, position, walk
from .rule import Proposal, Rule

# The same on every back end.
_NEUTRAL = ("set_backend", "set_dtype", "set_contractor", "backend.", "templates.graphs.", "templates.dataset.")


def find(program: Program) -> list[ast.Call]:
    return backend.find(program) if differentiates(program) else []


def _entry(evidence: Evidence) -> tuple[ast.AST, Move]:
    """The outermost function that JAX can take whole."""
    program, variables = evidence.program, evidence.variables
    assigned = [x for x in transformed(variables) if isinstance(program.parents[x], ast.Assign)]
    functions = [x for x in program.own(ast.FunctionDef) if not isinstance(program.parents[x], ast.ClassDef)]
    reason = Declined("the circuit is not built in a function of its own")
    for root in sorted([*assigned, *functions], key=lambda x: -len(variables.reach([x]))):
        if builds_circuit(variables, root):
            try:
                return root, Move(evidence, [root])
            except Declined as declined:
                reason = declined
    raise reason


def _outside(evidence: Evidence, move: Move) -> list[ast.expr]:
    """What stays with the framework: all but the circuit function, and the operators that only it reads."""
    program, variables = evidence.program, evidence.variables
    staying = set(program.own(ast.expr)).difference(walk(move.trees, ast.expr))
    read = {variables.of(x) for x in staying if isinstance(getattr(x, "ctx", None), ast.Load)}
    for statement in program.own(ast.Assign):
        names = [program.qualified(call.func) for call in walk(statement, ast.Call)]
        is_operator = any(name.startswith("tensorcircuit.quantum.") for name in names)
        if is_operator and read.isdisjoint(map(variables.of, statement.targets)):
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
    program, variables, framework = evidence.program, evidence.variables, evidence.record.circuits.backend
    if framework not in PACKAGES or not backend.needs_framework(evidence):
        return []
    root, move = _entry(evidence)
    statement = program.statement_of(root)
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    name = ast.unparse(target) if target else getattr(root, "name", "")
    entry = variables.of(target) if target else variables.resolve(name, statement)
    if not name.isidentifier() or entry is None or len(variables.bindings[entry]) > 1:
        raise Declined("the circuit function has no name of its own")
    patch = Patch(program, min([setting, *move.trees], key=position))
    move.respell(patch, handles=False)
    patch.replace(setting, f'{program.source.code(setting.func)}("jax")')
    for node in walk(move.trees, ast.expr):
        if program.qualified(node) == "tensorflow.function":
            raise Declined(f"line {node.lineno} compiles a part of the circuit function with tf.function")
    bridged = patch.fresh(f"{name}_{'torch' if framework == 'pytorch' else 'tf'}")
    for node in _outside(evidence, move):
        library = program.qualified(node.func).partition("tensorcircuit.")[2] if isinstance(node, ast.Call) else ""
        if library and not library.startswith(_NEUTRAL):
            raise Declined(f"line {node.lineno} uses {library} outside the circuit function, on the old back end")
        if isinstance(node, ast.Attribute) and method_of(variables, node) and is_handle(variables, node.value):
            if transform_of(variables, node) and framework == "pytorch":
                raise Declined(f"the transform at line {node.lineno} cannot pass through the interface")
            patch.replace(node.value, f'{patch.module("tensorcircuit")}.get_backend("{framework}")')
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            if variables.of(node) == entry:
                patch.replace(node, bridged)
            elif any(x in move.trees and builds_circuit(variables, x) for x in variables.reach([node])[1:2]):
                raise Declined(f"line {node.lineno} uses {node.id} on the old back end as well")
    comment = "# The circuit is compiled by JAX, and differentiated through the interface."
    gap = "\n" * (1 if program.source.indentation(statement) else 2) if target is None else ""
    patch.insert_after(statement, f"{gap}{comment}\n{bridged} = {_interface(patch, evidence, root, name)}")
    # The backward pass is not charged to the function's calls, and takes at least as long.
    stake = sum(map(cost, evidence.drivers([x for x in evidence.record.calls if x.gates])), Stake())
    return [Proposal.of(patch, setting, f"{name} runs on JAX", comment, stake.times(backend.STAGING_SHARE, 1.5))]


RULE = Rule(
    name="backend_interface",
    summary="Run the circuit on JAX, inside a model that TensorFlow or PyTorch trains.",
    tradeoff="The function and its gradient are compiled once each, and tensors are copied on each call.",
    find=find,
    rewrite=rewrite,
    followers=("compiler", "scan_layers"),
    needs_jax=False,
)
