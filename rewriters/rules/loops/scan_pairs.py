"""Nested Python loops inside a jit, such as those over all pairs of states, become one `jax.lax.scan`.

Under jit a double loop is unrolled, and XLA compiles its body once for each pair. Here the loops only list their
indices, and one scan goes through that list. The body may update arrays with `.at[a, b]`, add to sums and append to
lists. Nested comprehensions are scanned in the same way.

Proved from the source: the body calls only what is known to be free of side effects, and changes only the values that
it hands on and the lists that it appends to. The indices do not depend on what the body computes.

Checked when the script runs: the code is being compiled by JAX, JAX can trace the iterations as one, and integers
neither overflow nor reach past an array. Otherwise the original loops run, which stay in the script.
"""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

from ....probes.harness.protocol import LoopFacts
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import side_effect
from ...analysis.program import Program, is_call_of, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule
from ...source_text import Edit
from ._scan_body import ScanBody, carried_by, check_body, only_appended, packed

FEWEST_PAIRS = 10
# Of tracing and compiling with a gradient, for each call, operator or index of the body.
SECONDS_PER_OPERATION = 0.02
STAGING_FRACTION = 0.85

Loop = ast.For | ast.ListComp


@dataclass
class _Nest:
    heads: list[ast.For | ast.comprehension] = field(default_factory=list)
    clauses: list[ast.For | ast.If] = field(default_factory=list)
    body: list[ast.stmt] = field(default_factory=list)
    prepared: list[ast.stmt] = field(default_factory=list)  # the assignments between the loops

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(x.id for head in self.heads for x in walk(head.target, ast.Name)))

    @property
    def row(self) -> str:
        return f"({', '.join(self.names)}{',' * (len(self.names) == 1)})"

    @property
    def is_over_pairs(self) -> bool:
        over = [head.iter for head in self.heads]
        return len(over) > 1 or is_call_of(
            over[0], "product", "combinations", "combinations_with_replacement", "ndindex"
        )


def nest_of(loop: Loop) -> _Nest:
    nest, inner = _Nest(), loop
    if isinstance(loop, ast.ListComp):
        while isinstance(inner, ast.ListComp):
            nest.heads += inner.generators
            inner = inner.elt  # type: ignore[assignment]
        nest.body = [ast.Expr(inner)]  # type: ignore[arg-type]
        return nest
    nest.body = [loop]
    while True:
        *before, last = nest.body
        indices = set(nest.names)
        if isinstance(last, ast.For) and not last.orelse and all(isinstance(x, ast.Assign) for x in before):
            nest.heads.append(last)
            nest.prepared += before
        elif (
            before or not isinstance(last, ast.If) or last.orelse or {x.id for x in walk(last.test, ast.Name)} - indices
        ):
            return nest
        nest.clauses.append(last)
        nest.body = last.body


def _operations(code: Iterable[ast.AST]) -> int:
    return sum(isinstance(x, ast.Call | ast.BinOp | ast.Subscript) for x in walk(code, ast.expr))


def _is_scan(program: Program, node: ast.AST) -> bool:
    """Return whether a node is what this rule has made of a loop or of a comprehension."""
    match node:
        case ast.If(ast.Compare(ast.Name() as result)):
            return any(is_call_of(x, "scan_pairs") for x in dataflow_of(program).origins(result))
        case ast.BoolOp(_, [first, *_]):
            return is_call_of(first, "scan_table")
    return False


def find(program: Program) -> list[Loop]:
    """Return the loops over pairs, but for those that are already the other branch of a scan."""
    loops: list[Loop] = [*(x for x in program.own(ast.For) if not x.orelse), *program.own(ast.ListComp)]
    found: list[Loop] = []
    for loop in loops:
        is_scanned = any(_is_scan(program, x) for x in program.ancestors(loop))
        nest = nest_of(loop)
        if nest.is_over_pairs and not is_scanned and _operations(nest.body):
            found.append(loop)
    return found


def _check_nest(dataflow: Dataflow, loop: ast.For, nest: _Nest) -> None:
    """Decline unless the indices can be listed first, and what an outer loop prepares can be repeated."""
    liveness, heads = dataflow.liveness, [head.iter for head in nest.heads]
    changed, prepared = dataflow.written_by(nest.body), dataflow.written_by(nest.prepared)
    indices = liveness.stored_by([head.target for head in nest.heads])
    if (changed | prepared) & (dataflow.captured_by(heads) | indices) or side_effect(dataflow, heads):
        raise Declined("the indices depend on what the loop computes")
    inflow = {dataflow.resolve(x.id, x) for x in liveness.inflow([loop])}
    handed = inflow.union(liveness.outflow([loop]))
    if changed & (prepared | dataflow.captured_by(nest.prepared)) or handed & (prepared | indices):
        raise Declined("an outer loop hands values on")


def _adapted(patch: Patch, evidence: Evidence, nest: _Nest, facts: LoopFacts, carried: list[Variable]) -> list[Edit]:
    whole = ast.For(ast.Tuple([head.target for head in nest.heads]), ast.Tuple([]), nest.prepared + nest.body, [])
    return ScanBody(whole, evidence, carried).indexing(patch, facts)


def _clause(patch: Patch, statement: ast.For | ast.If) -> str:
    code = patch.source.code
    if isinstance(statement, ast.If):
        return f"if {code(statement.test)}"
    return f"for {code(statement.target)} in {code(statement.iter)}"


def _scan_loops(patch: Patch, evidence: Evidence, loop: ast.For, nest: _Nest, facts: LoopFacts, comment: str) -> bool:
    lists = only_appended(loop, evidence)
    carried = carried_by(loop, evidence, facts, lists)
    if carried is None or not (carried or lists) or not all(carried.values()):
        return False
    check_body(evidence.dataflow, loop, [])
    _check_nest(evidence.dataflow, loop, nest)
    edits, name = _adapted(patch, evidence, nest, facts, list(carried)), patch.fresh("one_pair")
    names, row = packed([x.name for x in carried]), ", ".join(nest.names)
    carry = names if len(carried) == 1 else patch.fresh("carry")
    appended = "".join(f", {x}" for x in sorted(x.name for x in lists))
    blocks = [patch.block(x, edits) for x in [*([x] for x in nest.prepared), nest.body]]
    unpacking = f"{names} = {carry}" if len(carried) > 1 else ""
    iteration = patch.function(f"def {name}({carry}, {row}{appended}):", unpacking, *blocks, f"return {names}")
    clauses = " ".join(_clause(patch, x) for x in nest.clauses)
    pairs, result = patch.fresh("pairs"), patch.fresh("scanned")
    lines = f"{pairs} = [{nest.row} {clauses}]\n"
    lines += f"{result} = {patch.runtime('scan_pairs')}({name}, {names}, {pairs}{appended})\n"
    original = patch.function(f"if {result} is None:", patch.block([loop]))
    taken = "\n" + patch.function("else:", f"{names} = {result}") if carried else ""
    patch.replace_statement(loop, f"{comment}\n{iteration}\n\n{lines}{original}{taken}")
    return True


def _scan_comprehension(patch: Patch, evidence: Evidence, loop: ast.ListComp, nest: _Nest, facts: LoopFacts) -> None:
    (entry,), source, row = (x.value for x in nest.body if isinstance(x, ast.Expr)), patch.source, ", ".join(nest.names)
    if problem := side_effect(evidence.dataflow, [loop]):
        raise Declined(problem)
    function = f"lambda {row}: ({source.code(entry, _adapted(patch, evidence, nest, facts, []))})"
    table = source.code(loop, [source.replacing(entry, nest.row)])
    patch.replace(loop, f"({patch.runtime('scan_table')}({function}, {table}) or {source.code(loop)})")


def _staging_around(loop: Loop, evidence: Evidence) -> float:
    """Return the longest staging of a call from plain Python that may run a loop."""
    program, dataflow = evidence.program, evidence.dataflow
    calls = {x: facts for x in program.own(ast.Call) if (facts := evidence.call(x)) and facts.direct_calls}
    reaching = (x for x in calls if any(program.contains(code, loop) for code in dataflow.reach([x])))
    return max((calls[x].staging_seconds for x in reaching), default=0.0)


def rewrite(loop: Loop, evidence: Evidence) -> list[Proposal]:
    nest, program = nest_of(loop), evidence.program
    profiled = [facts for head in nest.heads if (facts := evidence.loop(head.iter) or evidence.idle_loop(head.iter))]
    if not profiled or not (facts := profiled[0]).staged or not profiled[-1].uniform:
        return []
    pairs = max(x.iterations for x in profiled)
    if pairs < FEWEST_PAIRS or any(
        evidence.dataflow.aliases.may_be_iterator(x) for head in nest.heads for x in walk(head.iter, ast.Name)
    ):
        return []
    patch, comment = Patch(program, loop), "# One scan goes through the pairs, instead of each being compiled."
    if isinstance(loop, ast.ListComp):
        _scan_comprehension(patch, evidence, loop, nest, facts)
        patch.insert_before(program.statement_of(loop), comment)
    elif not _scan_loops(patch, evidence, loop, nest, facts, comment):
        return []
    operations = pairs * _operations(evidence.dataflow.reach([loop])) + facts.gates
    seconds = min(STAGING_FRACTION * _staging_around(loop, evidence), SECONDS_PER_OPERATION * operations)
    return [
        Proposal.of(patch, loop, f"the loops over {pairs} pairs become one scan", comment, EstimatedSaving(seconds))
    ]


RULE = Rule(
    name="scan_pairs",
    summary="Scan over the pairs of nested loops instead of unrolling them.",
    tradeoff="What an outer loop computes is computed again for each pair, so each call may be slower.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
    enablers=("jit", "step_jit"),
)
