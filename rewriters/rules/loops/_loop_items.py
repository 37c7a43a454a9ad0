"""What the rules share that compute a loop's calls ahead of it, and hand it the results as NumPy's."""

import ast
from collections.abc import Collection

from ....probes.harness.protocol import CallFacts, LoopFacts
from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.program import is_call_of, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...source_text import Edit

_ONLY_JAX = ("at", "block_until_ready", "devices", "sharding")


def repeatable_items(patch: Patch, head: ast.expr, facts: LoopFacts) -> str:
    """Return code for the loop's iterable that can be gone through a second time."""
    if isinstance(head, ast.Call) and is_call_of(head, "tqdm", "trange") and head.args:
        arguments = ", ".join(map(patch.source.code, head.args))
        return f"range({arguments})" if is_call_of(head, "trange") else repeatable_items(patch, head.args[0], facts)
    repeatable = ("range", "zip", "enumerate", "len", "reversed", "product", "linspace", "arange", "items", "values")
    once = [x for x in ast.walk(head) if (kind := facts.variables.get(dotted(x) or "")) and kind.name == "iterator"]
    once += [x for x in walk(head, ast.Name) if dataflow_of(patch.program).aliases.may_be_iterator(x)]
    if once or not all(is_call_of(call, *repeatable) for call in walk(head, ast.Call)):
        raise Declined("the loop's items can be gone through only once")
    return patch.source.code(head)


def host_indexing(patch: Patch, arguments: list[ast.expr], facts: CallFacts) -> list[Edit]:
    """Return edits that take rows of JAX arrays with NumPy, which saves a dispatch for each."""
    roots = [x.value for x in arguments if isinstance(x, ast.Subscript)]
    kinds = {root: facts.variables.get(dotted(root) or "") for root in roots}
    arrays = [root for root, kind in kinds.items() if kind and kind.name == "array" and "key" not in kind.detail]
    return [patch.source.replacing(x, f"{patch.runtime('host_view')}({dotted(x)})") for x in arrays]


def jax_only_use(
    dataflow: Dataflow, loop: ast.AST, call: ast.expr, restored: Collection[str] = ()
) -> ast.Attribute | None:
    """Return a place that may use what only JAX's arrays have, on a value that comes from a call in a loop.

    The variables `restored` are JAX's again after the loop.
    """
    program, compiled = dataflow.program, dataflow.reach([getattr(call, "func", call)])
    for use in (x for x in program.own(ast.Attribute) if x.attr in _ONLY_JAX and not program.qualified(x)):
        held = dataflow.variable_of(use.value)
        is_restored = (
            held and held.name in restored and not any(program.contains(x, use) for x in dataflow.reach([loop]))
        )
        is_compiled = any(program.contains(x, use) for x in compiled)
        if not (is_restored or is_compiled) and dataflow.may_derive_from(use.value, lambda x: x is call):
            return use
    return None
