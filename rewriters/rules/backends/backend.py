"""The circuit functions of a NumPy, TensorFlow or PyTorch script are compiled by JAX.

A script that needs nothing else of TensorFlow or PyTorch just sets the other back end. In any other, only the
circuit functions move: they take and return the script's own tensors, so its optimizer, its random stream and its
item assignments stay as they are. On NumPy, a function has to run often enough to repay its compilation.

Proved from the source: the functions call only what is known to be free of side effects, no branch needs a computed
value, and nothing that they read changes between their calls, under any name. The back end is switched only if the
script does not choose it as it runs.

Checked when the script runs: a call that JAX cannot trace after all runs without jit, on the script's back end.
Integers stay Python's.
"""

import ast
import contextlib
from collections.abc import Iterator

import numpy as np

from ....probes.harness.protocol import STAGING_PHASES
from ...analysis.effects import draws
from ...analysis.jit_placement import home
from ...analysis.library_model import (
    BACKEND_SETTERS,
    BATCHING,
    FRAMEWORKS,
    SCIPY_INTERFACES,
    framework_differentiates,
    is_framework,
)
from ...analysis.program import Function, Program, arguments_of, is_call_of, last_name, position, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ...source_text import Edit, indented
from ._port_to_jax import Move, transformed, uses_of

# Compiling a gate takes as long as applying it about this many times without jit.
FEWEST_CALLS = 20
# What JAX saves of TensorFlow's tracing, once the circuit is compiled too, and of any back end's running time.
STAGING_FRACTION, STEADY_FRACTION = 0.6, 0.85
# Even a small circuit takes this long to compile.
COMPILE_SECONDS = 1.0

_BRIDGES = ("torch_interface", "TorchLayer", "QuantumNet", *SCIPY_INTERFACES)
_TORCH_ONLY = frozenset("backward clone cpu detach grad requires_grad requires_grad_ to unsqueeze view".split())


def find(program: Program) -> list[ast.Call]:
    """Return the one line that sets a back end other than JAX, or else the first circuit."""
    chosen = program.calls(*BACKEND_SETTERS)
    if len(chosen) > 1 or "on_jax" in program.names:  # the script compares back ends, or has moved
        return []
    if chosen:
        return [x for x in chosen if is_call_of(x, "set_backend") and "'jax'" not in ast.unparse(x)]
    return [x for x in program.own(ast.Call) if program.qualified(x.func).endswith("Circuit")][:1]


def needs_framework(evidence: Evidence) -> bool:
    """Return whether the script needs its back end for more than the circuits."""
    program, dataflow, name = evidence.program, evidence.dataflow, evidence.record.circuits.backend
    if name not in FRAMEWORKS or len(evidence.record.modules) > 1:
        return True
    words = {node.attr for node in program.own(ast.Attribute) if not dataflow.backend_method(node)}
    changes_in_place = any(isinstance(x.ctx, ast.Store) for x in program.own(ast.Subscript))
    return (
        any(x.partition(".")[0] in FRAMEWORKS[name] for x in program.imports.values())
        or any(draws(dataflow, x) and _is_back_ends(evidence, x) for x in program.own(ast.Call))
        or any(dataflow.backend_method(x).startswith(("optimizer", "stateful_")) for x in program.own(ast.Attribute))
        or bool(words & {"keras", "KerasLayer"})
        or (name == "pytorch" and (changes_in_place or bool(words & _TORCH_ONLY)))
    )


def _is_back_ends(evidence: Evidence, draw: ast.Call) -> bool:
    is_pythons = evidence.program.qualified(draw.func).startswith(("numpy.", "random."))
    return not (is_pythons or hasattr(np.random.Generator, last_name(draw.func)))


def _switch(setting: ast.Call, evidence: Evidence) -> Proposal:
    program = evidence.program
    evidence.check_backend()
    bridged = [x.args[0] for x in program.own(ast.Call) if is_call_of(x, *_BRIDGES) and x.args]
    move = Move(evidence, [*_outermost(evidence), *bridged])
    declared = any(keyword.arg == "static_argnums" for keyword in walk(move.trees, ast.keyword))
    if not declared and any(not x.kind.traceable for facts in move.uses.values() for x in facts.arguments.values()):
        raise Declined("JAX has to be told which arguments are static")
    patch = Patch(program, setting)
    patch.replace(setting, f'{program.source.code(setting.func)}("jax")')
    for call in program.own(ast.Call):
        owner = getattr(call.func, "value", None)
        # After `detach` or `cpu` it is PyTorch's tensor, from behind an interface.
        if is_call_of(call, "numpy") and owner and not call.args and not is_call_of(owner, "detach", "cpu"):
            start = program.source.start(call)
            dot = program.source.text.rindex(".", start, program.source.stop(call.func))
            patch.edits += [Edit(start, start, f"{patch.module('tensorcircuit')}.backend.numpy(")]
            patch.edits += [Edit(dot, program.source.stop(call), ")")]
    if any(
        move.tracers.holds(x) and program.qualified(x.func).startswith("numpy.") for x in walk(move.trees, ast.Call)
    ):
        raise Declined("a function of NumPy would meet a tracer")
    comment = "# JAX compiles the circuits, and the script needs nothing else of its former back end."
    patch.insert_before(program.statement_of(setting), comment)
    phases = evidence.record.phases
    whole = EstimatedSaving(sum(phases.get(x, 0.0) for x in STAGING_PHASES), phases.get("steady execution", 0.0))
    return Proposal.of(patch, setting, "the back end is JAX", comment, whole.times(STAGING_FRACTION, STEADY_FRACTION))


def _outermost(evidence: Evidence) -> list[ast.AST]:
    """Return the transforms that are applied outside any function that is itself transformed."""
    found = transformed(evidence.dataflow)
    trees = evidence.dataflow.reach(found)
    return [x for x in found if not any(tree in evidence.program.ancestors(x) for tree in trees)]


def _repays(evidence: Evidence, root: ast.AST) -> bool:
    def transforms(callee: ast.AST) -> set[str]:
        return {evidence.dataflow.backend_transform(x) for x in evidence.dataflow.layers(callee)} - {""}

    # The calls of a transform count for that, and not for the plain function inside it.
    is_plain = isinstance(root, ast.FunctionDef) and not root.decorator_list
    uses = [facts for callee, facts in uses_of(evidence, root).items() if not (is_plain and transforms(callee))]
    calls = sum(facts.direct_calls for facts in uses)
    is_hot = calls >= FEWEST_CALLS or (calls > 1 and evidence.record.cut)
    return is_hot or any(facts.jitted or transforms(root) & BATCHING for facts in uses)


def _roots(evidence: Evidence) -> tuple[list[ast.AST], list[Declined]]:
    """Return the transforms and innermost plain functions that repay compiling, and why others have to stay."""
    dataflow, transforms = evidence.dataflow, _outermost(evidence)
    plain = [x for x in evidence.program.own(ast.FunctionDef) if x not in transforms and _repays(evidence, x)]
    plain.sort(key=lambda function: len(dataflow.reach([function])))
    unseen = [x for x in transforms if not uses_of(evidence, x) and evidence.record.circuits.backend != "numpy"]
    roots, reasons = list[ast.AST](), dict[ast.AST, Declined]()
    for root in [*(x for x in transforms if x in unseen or _repays(evidence, x)), *plain]:
        is_covered = root in dataflow.reach(roots) or not set(roots).isdisjoint(dataflow.reach([root]))
        if dataflow.builds_circuit([root]) and not (root in plain and is_covered):
            try:
                Move(evidence, [root])
                roots.append(root)
            except Declined as declined:
                reasons[root] = declined
    # The old back end could neither trace nor differentiate a function that has moved.
    moved = {*roots, *(x for x in dataflow.reach(roots) if x in transforms)}
    while added := {x for x in transforms if x not in moved and not moved.isdisjoint(dataflow.reach([x]))}:
        moved |= {x for x in dataflow.reach(added) if x in transforms}
    left = [x for root, x in reasons.items() if moved.isdisjoint(dataflow.reach([root]))]
    return sorted(moved, key=position), left


def _on_jax(patch: Patch, evidence: Evidence, node: ast.expr) -> str:
    """Return the code for the same transforms taken from JAX, without their jit."""
    transform = evidence.dataflow.backend_transform(node)
    if not isinstance(node, ast.Call) or not transform or is_call_of(node, "partial"):
        return patch.source.code(node, patch.edits)
    inner = _on_jax(patch, evidence, node.args[0])
    others = [*map(patch.source.code, node.args[1:]), *map(patch.source.code, node.keywords)]
    backend = f'{patch.module("tensorcircuit")}.get_backend("jax")'
    return inner if transform == "jit" else f"{backend}.{transform}({', '.join([inner, *others])})"


def _decorate(patch: Patch, evidence: Evidence, root: ast.FunctionDef, comment: str) -> None:
    wrapper, decorators, source = patch.runtime("on_jax"), root.decorator_list, patch.source
    if len(decorators) > 1 or any(evidence.dataflow.backend_transform(x) != "jit" for x in decorators):
        raise Declined(f"{root.name} has a decorator other than jit")
    results = {facts.result.name for facts in uses_of(evidence, root).values() if facts.result}
    wrapper += "(items=True)" if results & {"float", "sequence"} else ""
    start = source.starts[(decorators[0] if decorators else root).lineno - 1]
    lines = indented(f"{comment}\n@{wrapper}".lstrip(), source.indentation(root))
    patch.edits.append(Edit(start, source.starts[root.lineno - 1], lines + "\n"))


def _wrap(patch: Patch, evidence: Evidence, root: ast.Call, comment: str) -> None:
    text = f"{patch.runtime('on_jax')}({_on_jax(patch, evidence, root)}, transformed=True)"
    start, stop = patch.source.start(root), patch.source.stop(root)
    patch.edits = [edit for edit in patch.edits if not start <= edit.start < stop]
    call = evidence.program.parents[root]
    if getattr(call, "func", None) is root and any(x.callees > 1 for x in uses_of(evidence, root).values()):
        if (found := home(evidence.dataflow, [root], call)) is None:
            raise Declined(f"line {root.lineno} makes a new function for each call")
        name = patch.fresh(f"{last_name(root.func)}_on_jax")
        patch.insert_before(found.place, f"{comment}\n{name} = {text}".lstrip())
        text = name
    elif comment:
        patch.insert_before(evidence.program.statement_of(root), comment)
    patch.replace(root, text)


def _check_not_handed_on(evidence: Evidence, move: Move, roots: list[ast.AST]) -> None:
    """Decline if a library is given the function, since it may trace that on the old back end."""
    program, dataflow = evidence.program, evidence.dataflow
    for call in (x for x in program.own(ast.Call) if x not in move.inside):
        is_library = program.qualified(call.func).startswith("tensorcircuit.") or is_framework(program, call.func)
        is_harmless = dataflow.backend_transform(call) or is_call_of(call, "benchmark")
        if (is_library or dataflow.backend_method(call.func)) and not is_harmless:
            given = [x for x in arguments_of(call).values() if any(isinstance(y, Function) for y in dataflow.layers(x))]
            if not set(roots).isdisjoint(dataflow.reach(given)):
                raise Declined(f"{last_name(call.func)} at line {call.lineno} needs the function on the old back end")


def _move(place: ast.Call, roots: list[ast.AST], evidence: Evidence) -> Proposal:
    program = evidence.program
    move = Move(evidence, roots)
    if evidence.record.circuits.backend != "numpy":
        _check_not_handed_on(evidence, move, roots)
    patch = Patch(program, min(move.trees, key=position))
    move.translate(patch, handles=True)
    comment = "# The circuit is compiled by JAX; the rest of the script keeps its back end."
    for root in roots:
        remark = comment if root is roots[0] else ""
        if isinstance(root, ast.FunctionDef):
            _decorate(patch, evidence, root, remark)
        elif isinstance(root, ast.Call):
            _wrap(patch, evidence, root, remark)
    calls = list(move.uses.values()) or evidence.drivers([x for x in evidence.record.calls if x.gates])
    saving = sum(map(cost, calls), EstimatedSaving()).times(STAGING_FRACTION, STEADY_FRACTION)
    saving += EstimatedSaving(steady=0.0 if evidence.record.cut else -min(saving.steady, COMPILE_SECONDS))
    return Proposal.of(patch, place, "the circuit functions are compiled by JAX", comment, saving)


def rewrite(place: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    if evidence.on_jax:
        return
    if not needs_framework(evidence):
        with contextlib.suppress(Declined):  # the functions may still move on their own
            yield _switch(place, evidence)
            return
    if not framework_differentiates(evidence.program):
        roots, left = _roots(evidence)
        if roots:
            yield _move(place, roots, evidence)
        if left:
            raise Declined("; ".join(dict.fromkeys(map(str, left))))


RULE = Rule(
    name="backend",
    summary="Compile the circuits of a NumPy, TensorFlow or PyTorch script with JAX.",
    tradeoff="Compiling costs time once, and again for each new shape or static argument.",
    find=find,
    rewrite=rewrite,
    followers=("compiler", "jit", "scan_layers"),
    needs_jax=False,
)
