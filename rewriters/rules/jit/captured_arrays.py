"""Large arrays that a jitted function captures become arguments of its program.

JAX 0.10 writes a captured array into the program, and XLA computes with it while it compiles, which is far slower
than at run time. JAX 0.12 passes such arrays by itself, so nothing is proposed there.

Proved from the source: the back end is always JAX, and the jitted function is only called. Nothing is assumed of
the arrays: each signature is traced, and takes whatever it then captures, as under the original jit.
"""

import ast
import json
import math
import re

from ....probes.harness.protocol import Kind
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.jit_sites import calls_of, jits_in
from ...analysis.program import Program, is_call_of
from ...editing.patch import Patch
from ...editing.replace_jit import replace_jit
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

# Smaller arrays, such as gates, are better folded.
LEAST_SIZE = 2**14
# Of lowering and compiling, for each entry; measured as 0.02 to 1.0 microseconds, by what XLA folds.
SECONDS_PER_ENTRY = 1e-6


def entries_in(kind: Kind) -> int:
    """Return the number of entries in the arrays of a value that the profile saw."""
    return sum(math.prod(json.loads(shape)) for shape in re.findall(r"\[[\d, ]*\]", kind.detail))


def _may_be_array(value: ast.AST) -> bool:
    return not is_call_of(value, "set_backend") and any(isinstance(x, ast.Call) for x in ast.walk(value))


def _captured(jit: ast.expr, dataflow: Dataflow) -> set[str]:
    statement = dataflow.program.statement_of(jit)
    found = dataflow.captured_by([statement if isinstance(statement, ast.FunctionDef) else jit])
    statements = {x: map(dataflow.program.statement_of, dataflow.bindings.get(x, [])) for x in found}
    values = {
        x: [getattr(y, "value", y) for y in bound] for x, bound in statements.items() if not dataflow.definitions(x)
    }
    return {x.name for x, bound in values.items() if any(map(_may_be_array, bound))}


def find(program: Program) -> list[ast.expr]:
    """Return each jit of a function that captures data."""
    dataflow = dataflow_of(program)
    return [jit for jit in jits_in(program) if _captured(jit, dataflow)]


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, captured = evidence.program, _captured(jit, evidence.dataflow)
    calls = [x for x in calls_of(jit, evidence).values() if x.embeds_constants and x.direct_calls]
    sizes = {
        name: entries_in(kind)
        for facts in calls
        for name, kind in facts.variables.items()
        if name.rpartition(".")[2] in captured
    }
    large = {name: size for name, size in sizes.items() if size >= LEAST_SIZE}
    if not large:
        return []
    patch = Patch(program, jit)
    replace_jit(patch, evidence, jit, "captured_arrays", f"least_size={LEAST_SIZE}")
    listed = ", ".join(large)
    comment = f"# The compiled program is handed {listed}, which XLA would otherwise compute with while it compiles."
    patch.insert_before(program.statement_of(jit), comment)
    seconds = sum(min(0.8 * x.staging_seconds, x.stagings * sum(large.values()) * SECONDS_PER_ENTRY) for x in calls)
    return [Proposal.of(patch, jit, f"the jit takes {listed} as an argument", comment, EstimatedSaving(seconds))]


RULE = Rule(
    name="captured_arrays",
    summary="Pass large captured arrays to the compiled program.",
    tradeoff="What XLA computed from them once, it now computes in each run.",
    find=find,
    rewrite=rewrite,
)
