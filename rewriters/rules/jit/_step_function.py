"""Writes the statements of a training step as one function, and calls it in their place."""

import ast
from dataclasses import dataclass

from ....probes.harness.source_spans import dotted
from ...analysis.host_transfers import leaves_jax
from ...analysis.program import walk
from ...declined import Declined
from ...editing.patch import Patch


@dataclass(frozen=True)
class Signature:
    inputs: list[ast.expr]  # names and attributes
    scalars: list[ast.expr]  # expressions within the step that the caller computes
    outputs: list[ast.expr]
    norms: list[ast.Call]  # calls outside the step that it computes


def write_step(
    patch: Patch,
    statements: list[ast.stmt],
    signature: Signature,
    updates: dict[ast.stmt, ast.expr],
    place: ast.stmt,
    heading: str,
) -> None:
    """Define the function before `place`. `updates` are the statements that call a `K.optimizer`, each with that."""
    source, program = patch.source, patch.program
    given, returned = ([dotted(node) or "" for node in nodes] for nodes in (signature.inputs, signature.outputs))
    local = {name: patch.fresh(name) for name in dict.fromkeys(given + returned) if "." in name}
    for scalar in signature.scalars:
        if (code := source.code(scalar)) not in local:
            local[code] = patch.fresh("from_host")
            given.append(code)
    edits = [source.replacing(x, local[source.code(x)]) for x in signature.scalars]
    attributes = set(walk(statements, ast.Attribute)).difference(walk(signature.scalars, ast.Attribute))
    edits += [source.replacing(x, local[name]) for x in attributes if (name := dotted(x)) in local]
    before, body = [], []
    for statement in statements:
        if statement not in updates:
            body.append(source.block([statement], edits))
            continue
        (call, *_), owner = walk(statement, ast.Call), source.code(updates[statement])
        if len(call.args) != 2:
            raise Declined(f"line {call.lineno} does not pass the gradient and the parameters by position")
        # K.optimizer keeps its state in Python, where a jit would freeze it.
        state = local[f"{owner}.state"] = patch.fresh("optimizer_state")
        given, returned = [*given, f"{owner}.state"], [*returned, f"{owner}.state"]
        grads, params = (source.code(argument, edits) for argument in call.args)
        changes = patch.fresh("updates")
        start = f"{owner}.state = {owner}.optimizer.init({source.code(call.args[1])})"
        before.append(patch.function(f"if {owner}.state is None:", start))
        body.append(f"{changes}, {state} = {owner}.optimizer.update({grads}, {state})")
        applied = source.replacing(call, f"{patch.module('optax')}.apply_updates({params}, {changes})")
        body.append(source.block([statement], [applied, *edits]))
    results = [local.get(name, name) for name in returned]
    for norm in signature.norms:
        returned.append(patch.fresh("gradient_norm"))
        if leaves_jax(program, norm):
            results.append(f"{patch.module('jax.numpy')}.linalg.norm({source.code(norm.args[0])})")
        else:
            results.append(source.code(norm))
        patch.replace(norm, returned[-1])
    name = patch.fresh("train_step")
    header = f"{heading}\ndef {name}({', '.join(local.get(x, x) for x in given)}):"
    patch.insert_before(place, patch.function(header, *body, f"return {', '.join(results)}"))
    patch.replace_statement(statements[0], "\n".join([*before, f"{', '.join(returned)} = {name}({', '.join(given)})"]))
    for statement in statements[1:]:
        patch.replace_statement(statement, "")
