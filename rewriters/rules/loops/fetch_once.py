"""A result that the script reads entry by entry is brought to the host once.

`float(values[i])` on a JAX array dispatches a slice and waits for it, which takes a thousand times as long as on a
NumPy array.

Proved from the source: the back end is always JAX, and every use of the result is a plain index followed by a
conversion or a print.

An index past the end, for which JAX silently gives the last entry, then raises NumPy's IndexError.
"""

import ast

from ...analysis.dataflow import dataflow_of
from ...analysis.host_transfers import goes_to_host
from ...analysis.liveness import Liveness
from ...analysis.program import Program, is_call_of, last_name, walk
from ...analysis.scopes import Variable
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule


def _ends(use: ast.expr, liveness: Liveness, depth: int = 0) -> list[tuple[ast.expr, int]] | None:
    """Return where a value goes to the host, each with how often it was indexed; None if it also goes elsewhere."""
    program = liveness.program
    parent = program.parents[use]
    if isinstance(parent, ast.Subscript) and parent.value is use and isinstance(parent.ctx, ast.Load):
        # JAX and NumPy differ on other indices, such as arrays that reach beyond the end.
        is_plain = not any(walk(parent.slice, kind) for kind in (ast.Call, ast.List))
        return _ends(parent, liveness, depth + 1) if is_plain else None
    if isinstance(parent, ast.Attribute) and parent.attr in ("real", "imag"):
        return _ends(parent, liveness, depth + 1)
    if isinstance(parent, ast.For | ast.comprehension) and parent.iter is use and isinstance(parent.target, ast.Name):
        return (
            _ends_of(liveness.scopes.resolve(parent.target.id, parent.target), liveness, depth + 1)
            if depth < 3
            else None
        )
    if is_call_of(parent, "len") or last_name(parent) in ("shape", "size"):
        return []
    return [(use, depth)] if goes_to_host(use, program) else None


def _ends_of(variable: Variable, liveness: Liveness, depth: int = 0) -> list[tuple[ast.expr, int]] | None:
    ends = [_ends(use, liveness, depth) for use in liveness.uses[variable]]
    return None if None in ends else [end for found in ends for end in found or []]


def _entry_reads(target: ast.Name, liveness: Liveness) -> list[ast.expr]:
    ends = _ends_of(liveness.scopes.resolve(target.id, target), liveness) or []
    return [use for use, depth in ends if depth]


def _names(statement: ast.Assign) -> list[ast.Name]:
    return [x for x in getattr(statement.targets[0], "elts", statement.targets) if isinstance(x, ast.Name)]


def find(program: Program) -> list[ast.Assign]:
    liveness = dataflow_of(program).liveness
    results = [x for x in program.own(ast.Assign) if isinstance(x.value, ast.Call) and len(x.targets) == 1]
    results = [x for x in results if not program.qualified(getattr(x.value, "func", x)).startswith("numpy.")]
    results = [
        x for x in results if not any(is_call_of(call, "device_get") for call in walk(program.block_of(x), ast.Call))
    ]
    return [x for x in results if any(_entry_reads(name, liveness) for name in _names(x))]


def rewrite(statement: ast.Assign, evidence: Evidence) -> list[Proposal]:
    program, facts, liveness = evidence.program, evidence.call(statement.value), evidence.dataflow.liveness
    if not (facts and facts.direct_calls == facts.calls and facts.result and facts.result.name in ("array", "tree")):
        return []
    if facts.result.name == "tree" and not facts.jitted:  # fetching would sort a dictionary, as a jit already has
        return []
    reads = {name.id: uses for name in _names(statement) if (uses := _entry_reads(name, liveness))}
    patch = Patch(program, statement)
    comment = f"# Fetched once, since {', '.join(reads)} is read entry by entry."
    fetches = [f"{name} = {patch.module('jax')}.device_get({name})" for name in reads]
    patch.insert_after(statement, "\n".join([comment, *fetches]))
    lines = list(dict.fromkeys(program.statement_of(use) for uses in reads.values() for use in uses))
    saving: EstimatedSaving = evidence.cost_of_lines(lines).times(0.9, 0.9)
    return [Proposal.of(patch, statement, f"{', '.join(reads)} is fetched once, and not by entry", comment, saving)]


RULE = Rule(
    name="fetch_once",
    summary="Fetch a result once instead of entry by entry.",
    tradeoff="The whole array is copied, also if few entries are read.",
    find=find,
    rewrite=rewrite,
)
