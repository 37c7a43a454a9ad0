"""Decides whether a new jit is proved right for every run, or what `tc_runtime.guarded_jit` has to check."""

import ast
from collections.abc import Collection, Iterable, Sequence

from ....probes.harness.protocol import Kind
from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow
from ...analysis.effects import may_change
from ...analysis.jit_placement import home
from ...analysis.program import walk
from ...analysis.scopes import Variable
from ...analysis.traced_values import Tracers
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence


def _occasional(dataflow: Dataflow, code: Sequence[ast.AST], site: ast.AST) -> dict[Variable, ast.expr]:
    """Return what the code reads and the innermost loop around `site` changes only under a condition."""
    loop = next(iter(dataflow.program.loops_around(site)), None)
    if not isinstance(loop, ast.For | ast.While):
        return {}
    always: list[ast.AST] = [x for x in loop.body if not isinstance(x, ast.If)]
    always += [loop.target] if isinstance(loop, ast.For) else []
    changed = dataflow.changed_by(loop.body) - dataflow.changed_by(always)
    return {x: use for tree in dataflow.reach(code) for x, use in dataflow.read_by([tree]).items() if x in changed}


def spelled_at(dataflow: Dataflow, changing: dict[Variable, ast.expr], place: ast.stmt) -> list[str]:
    """Return the code by which `place` can read each of some variables, or decline."""
    found = []
    for variable, use in changing.items():
        text, root = dotted(use), walk(use, ast.Name)[0] if walk(use, ast.Name) else None
        owner = dataflow.resolve(root.id, place) if root else variable
        is_same = root and (owner == dataflow.variable_of(root) or (root.id == "self" and variable.scope is None))
        if not (text and is_same and dataflow.liveness.is_bound_at(owner, place)):
            raise Declined(f"it reads {variable.name}, which may change between its calls and cannot be compared here")
        found.append(text)
    return sorted(set(found))


def place_jit(
    dataflow: Dataflow,
    code: Sequence[ast.AST],
    site: ast.AST,
    passed: Collection[Variable] = (),
    owned: Sequence[ast.AST] = (),
) -> tuple[ast.stmt, list[str]]:
    """Return the statement before which to build a jit of `code`, and the values that each call has to compare.

    The variables `passed` become arguments. The objects that `owned` stand for have their state passed in and out.
    """
    occasional: dict[Variable, ast.expr] = {}
    if (found := home(dataflow, code, site, passed)) is None:
        occasional = {x: use for x, use in _occasional(dataflow, code, site).items() if x not in passed}
        found = home(dataflow, code, site, passed, occasional) if occasional else None
    if found is None:
        raise Declined("it reads a variable that changes between its calls")
    indirect = dataflow.captured_by(dataflow.reach(code)[len(code) :])
    hidden = {
        x: use for x, use in may_change(dataflow, found.lifetime, code).items() if x not in passed or x in indirect
    }
    hidden = {x: use for x, use in hidden.items() if x not in map(dataflow.variable_of, owned)}
    return found.place, spelled_at(dataflow, occasional | hidden, found.place)


def may_hold_integers(kind: Kind | None) -> bool:
    """Return whether a traced value may hold integers of Python's. The leaf of a tree that has no dtype may be one."""
    is_mixed = kind is not None and kind.name == "tree" and kind.detail != "" and "" in kind.detail.split(" ")
    return kind is None or kind.name in ("int", "sequence") or is_mixed


def is_always_traceable(evidence: Evidence, code: Sequence[ast.AST], traced: Iterable[Variable]) -> bool:
    """Return whether every run has JAX as its back end, and takes no branch that needs the value of a tracer."""
    dataflow = evidence.dataflow
    return evidence.has_fixed_backend and not Tracers(dataflow, dataflow.reach(code), traced).may_need_value()


def jit_and_options(patch: Patch, is_proved: bool, compared: list[str], options: Sequence[str] = ()) -> list[str]:
    """Return the script's name for the jit to use, followed by its keyword arguments."""
    if is_proved and not compared:
        return [f"{patch.module('jax')}.jit", *options]
    reads = [f"reads=lambda: [{', '.join(compared)}]"] if compared else []
    return [patch.runtime("guarded_jit"), *options, *reads]


def as_decorator(patch: Patch, jit: list[str]) -> str:
    return f"@{patch.module('functools')}.partial({', '.join(jit)})" if jit[1:] else f"@{jit[0]}"
