"""The steps of a training or evolution loop run in stretches, each as one `scan`.

A small jitted step costs less than calling it and fetching its result. The loop stays, and takes its
results one by one from stretches that are fetched at once, so its prints, records and stopping
conditions work as before, on NumPy arrays. It pays only for many small steps.
"""

import ast
import math

from ..probes.harness.records import CallFacts, LoopFacts
from ..probes.harness.sites import dotted
from .captured_arrays import entries_in
from .effects import jumps
from .evidence import Evidence, Stake, cost
from .liveness import Liveness
from .patch import Declined, Patch
from .program import Program, arguments_of, has_plain_arguments, last_name, walk
from .purity import Purity
from .rule import Proposal, Rule
from .transforms import jits_in
from .variables import Variables
from .vmap import repeatable_items

FEWEST_TRIPS = 200
LONGEST_STRETCH = 256
# The results of a stretch should stay in the processor's cache.
STRETCH_ENTRIES = 2**18
# Of calling a jitted function and waiting for it, which a step in a scan does not need.
DISPATCH_SECONDS = 30e-6
_ONLY_JAX = ("at", "block_until_ready", "devices", "sharding")


def _targets(step: ast.Assign) -> list[ast.expr]:
    return list(getattr(step.targets[0], "elts", step.targets))


def _carried(step: ast.Assign) -> dict[str, int]:
    """The results that are arguments of the next step, with their positions."""
    passed = (
        {x.id for x in arguments_of(step.value).values() if isinstance(x, ast.Name)}
        if isinstance(step.value, ast.Call)
        else set()
    )
    return {x.id: index for index, x in enumerate(_targets(step)) if isinstance(x, ast.Name) and x.id in passed}


def find(program: Program) -> list[ast.Assign]:
    """Jitted calls on each trip of a loop whose result is their next argument."""
    steps = [x for x in program.own(ast.Assign) if len(x.targets) == 1 and _carried(x)]
    variables, jits = Variables(program), set(jits_in(program))
    callees = {x: variables.reach([getattr(x.value, "func", x)]) for x in steps if not walk(x, ast.Starred)}
    steps = [x for x, reached in callees.items() if jits.intersection(walk(reached, ast.expr))]
    return [x for x in steps if isinstance(loop := program.parents[x], ast.For) and x in loop.body and not loop.orelse]


def _varying(
    evidence: Evidence, step: ast.Assign, call: ast.Call, loop: ast.For, trips: LoopFacts
) -> list[ast.expr] | None:
    """The arguments that follow from the loop's item. None if the step depends on the rest of the loop."""
    variables, carried = evidence.variables, _carried(step)
    rest = [x for x in loop.body if x is not step]
    others = [x for x in arguments_of(call).values() if not (isinstance(x, ast.Name) and x.id in carried)]
    items, results = variables.written_by([loop.target]), variables.written_by([step])
    if variables.changed_by(rest) & variables.captured_by([call, loop.iter]) or items & variables.captured_by(
        [call.func]
    ):
        return None
    if results & variables.captured_by([call.func, *others]) or not Purity(Liveness(variables)).is_pure(others):
        return None
    if items & variables.captured_by(variables.reach(others)[len(others) :]):
        return None
    # Whatever is handed a NumPy array or a container may change it in place.
    mutable = {name for name, kind in trips.variables.items() if kind.name in ("numpy", "tree", "sequence", "other")}
    lent = [x for use in walk(variables.reach(rest), ast.Call) for x in arguments_of(use).values()]
    if {variables.of(x) for x in lent if dotted(x) in mutable} & variables.captured_by([*others, loop.iter]):
        return None
    return [x for x in others if items & set(variables.read_by([x]))]


def _check_use(evidence: Evidence, step: ast.Assign, loop: ast.For) -> None:
    """The rest of the script must do with NumPy's arrays what it did with JAX's."""
    program, variables = evidence.program, evidence.variables
    if jumps(loop.body[: loop.body.index(step)]) or walk(loop, ast.Return):
        raise Declined("the loop can skip the step, or return")
    compiled, in_loop = variables.reach([step.value]), variables.reach(loop.body)
    for use in (x for x in program.own(ast.Attribute) if x.attr in _ONLY_JAX and not program.qualified(x)):
        is_restored = last_name(use.value) in _carried(step) and not any(program.contains(x, use) for x in in_loop)
        if not is_restored and not any(program.contains(x, use) for x in compiled):
            raise Declined(f"line {use.lineno} may need a JAX array, and would get one of NumPy's")
    assigned = variables.written_by(walk(loop, ast.Assign))
    for update in walk(loop, ast.AugAssign):
        if variables.of(update.target) in assigned:
            raise Declined(f"line {update.lineno} would change a result in place")


def _stake(evidence: Evidence, facts: CallFacts, step: ast.stmt, rest: list[ast.stmt], entries: int) -> Stake:
    # Each run of the loop compiles its own scan, which takes a little longer than the step alone.
    staging = -facts.staging_seconds * (1.1 * entries - 1)
    host = 0.0 if any(map(evidence.calls_in, rest)) else 0.7 * evidence.cost_of_lines(rest).steady
    dispatch = min(0.8, facts.calls * DISPATCH_SECONDS / max(cost(facts).steady, DISPATCH_SECONDS))
    return Stake(staging, dispatch * evidence.cost_of_lines([step]).steady + host)


def rewrite(step: ast.Assign, evidence: Evidence) -> list[Proposal]:
    program, source, call = evidence.program, evidence.program.source, step.value
    loop, facts = program.parents[step], evidence.call(call)
    assert isinstance(loop, ast.For) and isinstance(call, ast.Call)
    trips = evidence.loop(loop.iter)
    if not (facts and facts.jitted and facts.numeric_result and facts.result and trips and has_plain_arguments(call)):
        return []
    total, varying = trips.total or 0, _varying(evidence, step, call, loop, trips)
    if (
        trips.traced
        or total < FEWEST_TRIPS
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
        items = repeatable_items(patch, loop.iter, trips)
        rows = f"({_tuple(list(row.values()))} for {source.code(loop.target)} in {items})"
    else:
        rows = f"{patch.module('itertools')}.repeat(())"
    longest = max(2, min(LONGEST_STRETCH, STRETCH_ENTRIES // max(1, entries_in(facts.result))))
    size = math.ceil(total / math.ceil(total / longest))
    positions = tuple(carried.values()) if hasattr(step.targets[0], "elts") else None
    name = last_name(call.func) or "step"
    results, helper = patch.fresh(f"{name}_results"), patch.inline("stretches")
    comment = f"# The calls of {name} run {size} at a time in a scan, and their results are fetched together."
    arguments = f"lambda {', '.join([*carried, *row])}: {single}, {_tuple(list(carried))}, {positions}, {rows}, {size}"
    patch.insert_before(loop, f"{comment}\n{results} = {helper}({arguments})")
    patch.replace(call, f"next({results})")
    listed = ", ".join(carried)
    patch.insert_after(
        loop, f"{listed} = {patch.module('jax')}.device_put({listed if len(carried) == 1 else f'({listed})'})"
    )
    stake = _stake(evidence, facts, step, [x for x in loop.body if x is not step], trips.entries)
    return [Proposal.of(patch, call, f"{total} calls of {name} run in scans of {size}", comment, stake)]


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


RULE = Rule(
    name="scan_steps",
    summary="Run the small steps of a long loop in scans.",
    tradeoff="Each run of the loop compiles its scan, and progress shows a stretch at a time.",
    find=find,
    rewrite=rewrite,
)
