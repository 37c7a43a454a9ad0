"""The steps of a training or evolution loop run in chunks, each as one `scan`.

A small jitted step costs less than calling it and fetching its result. Here many steps are computed ahead in one
compiled call. The loop stays, and takes their results one by one, so its prints, records and stopping conditions work
as before, on NumPy arrays. It pays only for many small steps.

Proved from the source: the back end is always JAX, and the step is always jitted. Its other arguments have no side
effects, and are still computed in Python. The rest of the loop changes nothing that the step reads, and needs no
JAX array.

Checked when the script runs: shapes and dtypes stay the same within a chunk, JAX can trace the arguments, and the
results of a chunk fit into memory. Otherwise the steps run one by one.
"""

import ast
import math

from ....probes.harness.protocol import CallFacts
from ...analysis.dataflow import dataflow_of
from ...analysis.effects import jumps, may_change, side_effect
from ...analysis.jit_sites import jits_in
from ...analysis.program import Program, arguments_of, has_plain_arguments, last_name, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ..jit.captured_arrays import entries_in
from ._loop_items import jax_only_use, repeatable_items

FEWEST_ITERATIONS = 200
LONGEST_CHUNK = 256
# The results of a chunk should stay in the processor's cache.
CHUNK_ENTRIES = 2**18
# Of calling a jitted function and waiting for it, which a step in a scan does not need.
DISPATCH_SECONDS = 30e-6


def _targets(step: ast.Assign) -> list[ast.expr]:
    return list(getattr(step.targets[0], "elts", step.targets))


def _carried(step: ast.Assign) -> dict[str, int]:
    """Return the results that are arguments of the next step, with their positions."""
    passed = (
        {x.id for x in arguments_of(step.value).values() if isinstance(x, ast.Name)}
        if isinstance(step.value, ast.Call)
        else set()
    )
    return {x.id: index for index, x in enumerate(_targets(step)) if isinstance(x, ast.Name) and x.id in passed}


def find(program: Program) -> list[ast.Assign]:
    """Return the jitted calls in each iteration of a loop whose result is their next argument."""
    steps = [x for x in program.own(ast.Assign) if len(x.targets) == 1 and _carried(x)]
    dataflow, jits = dataflow_of(program), set(jits_in(program))
    callees = {x: dataflow.targets(getattr(x.value, "func", x)) for x in steps if not walk(x, ast.Starred)}
    steps = [x for x, found in callees.items() if found and all(jits.intersection(y.wrappers[-1:]) for y in found)]
    return [x for x in steps if isinstance(loop := program.parents[x], ast.For) and x in loop.body and not loop.orelse]


def _varying(evidence: Evidence, step: ast.Assign, call: ast.Call, loop: ast.For) -> list[ast.expr] | None:
    """Return the arguments that follow from the loop's item, or None if the step depends on the rest of the loop."""
    dataflow, carried = evidence.dataflow, _carried(step)
    rest = [x for x in loop.body if x is not step]
    others = [x for x in arguments_of(call).values() if not (isinstance(x, ast.Name) and x.id in carried)]
    items, results = dataflow.written_by([loop.target]), dataflow.written_by([step])
    if dataflow.changed_by(rest) & dataflow.captured_by([call, loop.iter]) or items & dataflow.captured_by([call.func]):
        return None
    if results & dataflow.captured_by([call.func, *others]) or side_effect(dataflow, others):
        return None
    if items & dataflow.captured_by(dataflow.reach(others)[len(others) :]):
        return None
    if may_change(dataflow, rest, [*others, loop.iter, call.func]):
        return None
    return [x for x in others if items & set(dataflow.read_by([x]))]


def _check_use(evidence: Evidence, step: ast.Assign, loop: ast.For) -> None:
    """The rest of the script must do with NumPy's arrays what it did with JAX's."""
    dataflow = evidence.dataflow
    if jumps(loop.body[: loop.body.index(step)]) or walk(loop, ast.Return):
        raise Declined("the loop can skip the step, or return")
    if use := jax_only_use(dataflow, loop, step.value, _carried(step)):
        raise Declined(f"line {use.lineno} may need a JAX array, and would get one of NumPy's")
    assigned = dataflow.written_by(walk(loop, ast.Assign))
    for update in walk(loop, ast.AugAssign):
        if dataflow.variable_of(update.target) in assigned:
            raise Declined(f"line {update.lineno} would change a result in place")


def _saving(
    evidence: Evidence, facts: CallFacts, step: ast.stmt, rest: list[ast.stmt], entries: int
) -> EstimatedSaving:
    # Each run of the loop compiles its own scan, which takes a little longer than the step alone.
    staging = -facts.staging_seconds * (1.1 * entries - 1)
    host = 0.0 if any(map(evidence.calls_in, rest)) else 0.7 * evidence.cost_of_lines(rest).steady
    dispatch = min(0.8, facts.calls * DISPATCH_SECONDS / max(cost(facts).steady, DISPATCH_SECONDS))
    return EstimatedSaving(staging, dispatch * evidence.cost_of_lines([step]).steady + host)


def rewrite(step: ast.Assign, evidence: Evidence) -> list[Proposal]:
    program, source, call = evidence.program, evidence.program.source, step.value
    loop, facts = program.parents[step], evidence.call(call)
    assert isinstance(loop, ast.For) and isinstance(call, ast.Call)
    iterations = evidence.loop(loop.iter)
    if not (
        facts and facts.jitted and facts.numeric_result and facts.result and iterations and has_plain_arguments(call)
    ):
        return []
    total, varying = iterations.total or 0, _varying(evidence, step, call, loop)
    if (
        iterations.traced
        or total < FEWEST_ITERATIONS
        or varying is None
        or facts.stagings > 1
        or facts.result.name not in ("array", "tree")
    ):
        return []
    kinds = [facts.arguments[key].kind.name for key, x in arguments_of(call).items() if x in varying]
    if set(kinds) - {"array", "numpy", "float", "int"} or (varying and jumps([loop])) or "key" in facts.result.detail:
        return []
    _check_use(evidence, step, loop)

    patch, carried = Patch(program, loop), _carried(step)
    names = [x.id if isinstance(x, ast.Name) else patch.fresh("item") for x in varying]
    single = source.code(call, [source.replacing(x, name) for x, name in zip(varying, names, strict=True)])
    row = {name: source.code(x) for name, x in zip(names, varying, strict=True)}
    if varying:
        items = repeatable_items(patch, loop.iter, iterations)
        rows = f"({_tuple(list(row.values()))} for {source.code(loop.target)} in {items})"
    else:
        rows = f"{patch.module('itertools')}.repeat(())"
    longest = max(2, min(LONGEST_CHUNK, CHUNK_ENTRIES // max(1, entries_in(facts.result))))
    size = math.ceil(total / math.ceil(total / longest))
    positions = tuple(carried.values()) if hasattr(step.targets[0], "elts") else None
    name = last_name(call.func) or "step"
    results, helper = patch.fresh(f"{name}_results"), patch.runtime("in_chunks")
    comment = f"# The calls of {name} run {size} at a time in a scan, and their results are fetched together."
    arguments = f"lambda {', '.join([*carried, *row])}: {single}, {_tuple(list(carried))}, {positions}, {rows}, {size}"
    patch.insert_before(loop, f"{comment}\n{results} = {helper}({arguments})")
    patch.replace(call, f"next({results})")
    listed = ", ".join(carried)
    patch.insert_after(
        loop, f"{listed} = {patch.module('jax')}.device_put({listed if len(carried) == 1 else f'({listed})'})"
    )
    saving = _saving(evidence, facts, step, [x for x in loop.body if x is not step], iterations.entries)
    return [Proposal.of(patch, call, f"{total} calls of {name} run in scans of {size}", comment, saving)]


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


RULE = Rule(
    name="scan_steps",
    summary="Run the small steps of a long loop in scans.",
    tradeoff="Each run of the loop compiles its scan, and progress shows a chunk at a time.",
    find=find,
    rewrite=rewrite,
)
