"""A loop under jit that hands a state from iteration to iteration becomes `jax.lax.scan`.

Each iteration builds circuits of its own from the state, and may measure, normalize and append to lists. XLA then
compiles one iteration instead of all. Iterations that differ by `t % 2` or the like are compiled a period at a
time, and a first iteration that starts from None is compiled by itself.

Proved from the source: the body calls only what is known to be free of side effects, and changes only the values
that it hands on and the lists that it appends to.

Checked when the script runs: the back end is JAX, JAX can trace the iterations as one, and integers neither
overflow nor reach past an array. Otherwise the original loop runs, which stays in the script as the other branch.
"""

import ast
import math
from collections.abc import Iterator

from ....probes.harness.source_spans import dotted
from ...analysis.program import is_call_of, walk
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from ._scan_body import ScanBody, carried_by, check_body, only_appended, packed
from .scan_layers import find

# Of the staging of the iterations that are no longer compiled.
STAGING_FRACTION = 0.9


def _terms(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the terms of a sum or product, each of which may be reduced modulo a number first."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
        yield from (*_terms(node.left), *_terms(node.right))
    else:
        yield node


def _phases(loop: ast.For, evidence: Evidence) -> dict[ast.expr, int]:
    """Return the uses of a range's item that need only its remainder, each with the divisor."""
    items, found = evidence.dataflow.written_by([loop.target]), dict[ast.expr, int]()
    for node in walk(loop.body, ast.BinOp) if is_call_of(loop.iter, "range") else []:
        match node:
            case ast.BinOp(left, ast.Mod(), ast.Constant(int(divisor))) if divisor > 1:
                uses = (x for x in _terms(left) if isinstance(x, ast.Name))
                found |= {use: divisor for use in uses if evidence.dataflow.variable_of(use) in items}
    return found


def _tested_for_none(loop: ast.For) -> list[ast.expr]:
    tests = [x for x in walk(loop.body, ast.Compare) if isinstance(x.ops[0], ast.Is | ast.IsNot)]
    return [test.left for test in tests if ast.unparse(test.comparators[0]) == "None"]


def rewrite(loop: ast.For, evidence: Evidence) -> list[Proposal]:
    facts, phases = evidence.loop(loop.iter), _phases(loop, evidence)
    if not (facts and facts.gates and facts.staged and (facts.uniform or phases) and isinstance(loop.target, ast.Name)):
        return []
    period, tested, lists = math.lcm(*phases.values()), _tested_for_none(loop), only_appended(loop, evidence)
    kind = facts.variables.get(dotted(loop.iter) or "")
    if not (is_call_of(loop.iter, "range") or (kind and kind.name in ("array", "numpy"))):
        return []
    total, carried = facts.total or 0, carried_by(loop, evidence, facts, lists)
    starts_from_none = bool(tested or not all((carried or {}).values()))
    compiled = period + (total - starts_from_none) % period + starts_from_none
    if carried is None or not (carried or lists) or total < 2 * compiled:
        return []
    check_body(evidence.dataflow, loop, [])

    patch, source = Patch(evidence.program, loop), evidence.program.source
    edits = ScanBody(loop, evidence, list(carried), [*phases, *tested]).indexing(patch, facts)
    name, phase = patch.fresh("one_iteration"), patch.fresh("phase" if phases else "_")
    edits += [source.replacing(use, phase) for use in phases]
    names = packed([x.name for x in carried])
    start = packed([x.name if flows_in else "None" for x, flows_in in carried.items()])
    carry = names if len(carried) == 1 else patch.fresh("carry")
    appended = "".join(f", {name}" for name in sorted(x.name for x in lists))
    iteration = patch.function(
        f"def {name}({carry}, {loop.target.id}, {phase}{appended}):",
        f"{names} = {carry}" if len(carried) > 1 else "",
        patch.block(loop.body, edits),
        f"return {names}",
    )
    call = f"{patch.runtime('scan_iterations')}({name}, {start}, {source.code(loop.iter)}, {period}{appended})"
    comment = "# The iterations are scanned over, instead of each being compiled."
    result = patch.fresh("scanned")
    taken = patch.function(f"{result} = {call}\nif {result} is not None:", f"{names} = {result}")
    original = patch.function(f"{taken}\nelse:" if carried else f"if {call} is None:", patch.block([loop]))
    patch.replace_statement(loop, f"{comment}\n{iteration}\n\n{original}")
    calls = evidence.calls_in(loop)
    fraction = min(1.0, facts.gates / max(1, sum(x.gates for x in evidence.drivers(calls)))) * (1 - compiled / total)
    saving = evidence.cost_behind(calls).times(STAGING_FRACTION * fraction, 0)
    return [Proposal.of(patch, loop, f"the loop over {total} iterations becomes a scan", comment, saving)]


RULE = Rule(
    name="scan_states",
    summary="Scan over the iterations of a loop that hands on a state.",
    tradeoff="XLA cannot fuse across iterations, so each call may be slower.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
    enablers=("jit", "step_jit"),
)
