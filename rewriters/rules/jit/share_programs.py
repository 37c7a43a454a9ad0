"""The jits of a circuit that keeps changing, as in ADAPT, share their compiled programs.

A jit that is built for each new list of gates compiles each time, and so does one that takes the list as a static
argument. `shared_programs` still traces each, and reuses the program of an earlier one that had the same operations.
The arrays and numbers that differ are passed to it. After the `compiler` rule, the list of gates is such an array.

Proved from the source: the back end is always JAX, and the jitted function is only called and has no options but its
static arguments.

Checked when the script runs: the operations, shapes and dtypes of the trace are those of the program. Otherwise a new
one is compiled, as before. Under another transform, and with an effect such as a print, the plain jit runs.
"""

import ast

from ....probes.harness.protocol import CallFacts
from ...analysis.jit_sites import calls_of, static_keywords, uses_of
from ...analysis.program import is_call_of
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule
from .compile_once import find

# With fewer, the programs are mostly of different sizes, or too few to matter.
FEWEST_STAGINGS = 6
# Tracing goes on as before. Without the native engine, only circuits with the same gates can share a program.
STAGING_FRACTIONS = {True: 0.6, False: 0.2}


def _restaged_calls(jit: ast.expr, evidence: Evidence) -> list[CallFacts]:
    calls = list(calls_of(jit, evidence).values())
    if not calls and evidence.jit(jit.lineno):  # it is called under another name
        calls = [x for x in evidence.record.calls if x.jitted and x.callees > 1]
    return [x for x in calls if x.direct_calls and (x.callees > 1 or static_keywords(jit))]


def _check_only_called(jit: ast.expr, evidence: Evidence) -> None:
    program = evidence.program
    is_decorator = isinstance(program.parents[jit], ast.FunctionDef)
    positional = getattr(jit, "args", [])[0 if is_decorator and not is_call_of(jit, "partial") else 1 :]
    options = getattr(jit, "keywords", [])
    if positional or len(static_keywords(jit)) < len(options):
        raise Declined("the jit has options other than its static arguments")
    if any(isinstance(x, ast.Call | ast.NamedExpr) for option in options for x in ast.walk(option)):
        raise Declined("the jit's static arguments are computed by a call")
    # The jit may be handed on under any name.
    staged = [x.func.value for x in program.calls("lower", "clear_cache") if isinstance(x.func, ast.Attribute)]
    for use in [*uses_of(jit, evidence.dataflow), *staged]:
        if isinstance(program.parents[use], ast.Attribute):
            raise Declined(f"line {use.lineno} may do more than call the jitted function")


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, parent = evidence.program, evidence.program.parents[jit]
    wrappers = getattr(parent, "decorator_list", [getattr(parent, "func", ast.Constant(None))])
    calls = _restaged_calls(jit, evidence)
    stagings = sum(x.stagings for x in calls)
    if stagings < FEWEST_STAGINGS or any("shared_programs" in ast.unparse(x) for x in wrappers):
        return []
    _check_only_called(jit, evidence)
    patch = Patch(program, jit)
    name, options = patch.runtime("shared_programs"), [f", {ast.unparse(x)}" for x in static_keywords(jit)]
    if isinstance(parent, ast.FunctionDef):
        wrapper = f"{patch.module('functools')}.partial({name}{''.join(options)})" if options else name
        patch.replace(jit, f"{wrapper}\n{patch.source.indentation(parent)}@{patch.source.code(jit)}")
    else:
        patch.replace(jit, f"{name}({patch.source.code(jit)}{''.join(options)})")
    comment = "# Circuits with the same operations share one compiled program, and their differences are passed to it."
    patch.insert_before(program.statement_of(jit), comment)
    fraction = STAGING_FRACTIONS["native" in evidence.record.circuits.engines]
    saving = EstimatedSaving(fraction * sum(x.staging_seconds for x in calls))
    return [Proposal.of(patch, jit, "circuits of one size share a compiled program", comment, saving)]


RULE = Rule(
    name="share_programs",
    summary="Reuse compiled programs among the jits of a circuit that keeps changing.",
    tradeoff="Each circuit is still traced, and each call takes some microseconds longer.",
    find=find,
    rewrite=rewrite,
)
