"""Independent calls in a Python loop are computed together with `jax.vmap`.

The loop stays, and takes its results one by one from batches, so whatever else it does happens as before. Random
numbers that it draws for the calls are drawn first, in the same order. A batch is kept small enough for its states
to fit into the processor's cache.

Proved from the source: the function calls only what is known to be free of side effects. The rest of the loop
changes nothing that the calls read, under any name, and draws no random numbers if their arguments do. The loop
cannot end early, and its items can be gone through twice. Results stay JAX's if any use of them may need that.

Checked when the script runs: only neighbouring calls with the same shapes and dtypes share a batch, and a batch
shrinks if it would need too much memory. The calls run one by one on another back end, where JAX cannot batch them,
and where an integer would overflow.
"""

import ast
import itertools

from ....probes.harness.protocol import CallFacts, LoopFacts
from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow
from ...analysis.effects import effects_in, jumps, may_change, side_effect
from ...analysis.library_effects import Effect
from ...analysis.library_model import is_jit
from ...analysis.program import COMPREHENSIONS, Program, arguments_of, has_plain_arguments, last_name, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ._loop_items import host_indexing, jax_only_use, repeatable_items

FEWEST_ITERATIONS = 4
LARGEST_BATCH = 512
BATCH_AMPLITUDES = 2**19

Loop = ast.For | ast.ListComp | ast.GeneratorExp


def loop_of(program: Program, call: ast.Call) -> Loop | None:
    """Return the loop that makes this call once in every iteration."""
    inner: ast.AST = call
    for outer in program.ancestors(call):
        if isinstance(outer, ast.For):
            return outer if inner in outer.body and not outer.orelse else None
        if isinstance(outer, ast.ListComp | ast.GeneratorExp):
            (clause, *others) = outer.generators
            within = itertools.takewhile(lambda x: not isinstance(x, ast.stmt), program.ancestors(outer))
            nested = any(isinstance(x, (ast.Lambda, ast.IfExp, *COMPREHENSIONS)) for x in within)
            return outer if inner is outer.elt and not (others or clause.ifs or nested) else None
        if isinstance(outer, ast.IfExp | ast.BoolOp | ast.Lambda) or hasattr(outer, "body"):
            return None
        inner = outer
    return None


def find(program: Program) -> list[ast.Call]:
    calls = [call for call in program.own(ast.Call) if has_plain_arguments(call) and (call.args or call.keywords)]
    return [call for call in calls if not program.qualified(call.func) and loop_of(program, call)]


def _header(loop: Loop) -> ast.For | ast.comprehension:
    return loop if isinstance(loop, ast.For) else loop.generators[0]


def preparation(dataflow: Dataflow, loop: Loop, call: ast.Call) -> list[ast.stmt] | None:
    """Return the statements that compute the call's arguments, or None if they depend on earlier results."""
    program = dataflow.program
    body = loop.body if isinstance(loop, ast.For) else []
    before = body[: body.index(program.statement_of(call))] if body else []
    prepared: list[ast.stmt] = []
    for statement in reversed(before):
        if dataflow.changed_by([statement]) & set(dataflow.read_by([call, *prepared])):
            prepared.insert(0, statement)
    rest = [statement for statement in body if statement not in prepared]
    changed = dataflow.changed_by(rest) if body else set()
    readers = [call, _header(loop).iter, *prepared]
    if changed & dataflow.captured_by(readers):
        return None
    moved = dataflow.changed_by(prepared)
    inside = set(ast.walk(call))
    if any(dataflow.variable_of(x) in moved and x not in inside for x in walk(rest, ast.Name)):
        raise Declined("the rest of the loop reads what is prepared for the call")
    return prepared


def _check_independent(dataflow: Dataflow, loop: Loop, call: ast.Call, prepared: list[ast.stmt]) -> None:
    """Decline unless the calls, and what prepares their arguments, can run ahead of the rest of the loop."""
    if problem := side_effect(dataflow, [call.func]):
        raise Declined(problem)
    if jumps([loop]):
        raise Declined("the loop can end early")
    early: list[ast.AST] = [*prepared, *arguments_of(call).values()]
    body = [x for x in loop.body if x not in prepared] if isinstance(loop, ast.For) else [loop.elt]
    # Of the statement that holds the call, all but the call.
    rest = [x for node in body for x in _beside(dataflow.program, node, call)]
    for node, effect in effects_in(dataflow, early):
        if effect is not Effect.RANDOM:
            raise Declined(f"line {node.lineno} may have an effect, which would come before the rest of the loop")
        if any(x in (Effect.RANDOM, Effect.UNKNOWN) for _, x in effects_in(dataflow, rest)):
            raise Declined("the loop may draw random numbers for other uses too, whose order would change")
    callees = dataflow.reach(arguments_of(call).values())[len(arguments_of(call)) :]
    moved = set().union(*map(dataflow.changed_by_calling, callees), may_change(dataflow, early, [call.func, *rest]))
    changed = [
        *(moved & dataflow.captured_by([call.func, *rest])),
        *may_change(dataflow, body, [call, *prepared, _header(loop).iter]),
    ]
    if changed:
        raise Declined(f"the loop may change {min(x.name for x in changed)} between the calls")


def _beside(program: Program, node: ast.AST, call: ast.Call) -> list[ast.AST]:
    """Return the largest parts of some code that do not hold a call."""
    if not program.contains(node, call):
        return [node]
    children = [] if node is call else [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr | ast.keyword)]
    return [x for child in children for x in _beside(program, child, call)]


def _varying(evidence: Evidence, call: ast.Call, facts: CallFacts, changing: set[Variable]) -> list[ast.expr]:
    dataflow, found = evidence.dataflow, []
    for key, argument in arguments_of(call).items():
        reads = dataflow.captured_by([argument])
        if reads & changing or side_effect(dataflow, [argument]):
            seen = facts.arguments[key]
            if not (seen.kind.traceable or seen.kind.name == "int") or (seen.kind.detail and seen.distinct > 1):
                return []
            found.append(argument)
    return found


def _sums(evidence: Evidence, loop: ast.For, facts: LoopFacts) -> list[str]:
    """Return the dictionaries and lists of arrays that the loop only adds to."""
    program, found = evidence.program, []
    targets = [statement.target for statement in walk(loop.body, ast.AugAssign)]
    roots = [x.value if isinstance(x, ast.Subscript) else x for x in targets]
    for name in dict.fromkeys(x.id for x in roots if isinstance(x, ast.Name)):
        uses = [x for x in walk(loop, ast.Name) if x.id == name and x not in roots]
        only_keys = all(isinstance(parent := program.parents[x], ast.For) and parent.iter is x for x in uses)
        # A second name for a container would not see the copy; a literal that is bound here has none.
        bindings = evidence.dataflow.bindings.get(evidence.dataflow.resolve(name, loop), [])
        is_own = all(program.statement_of(x) in program.block_of(loop) or x in roots for x in bindings)
        is_lent = any(
            x.id == name and isinstance(x.ctx, ast.Load) and x.lineno < loop.lineno
            for x in walk(program.block_of(loop), ast.Name)
        )
        if only_keys and is_own and not is_lent and (kind := facts.variables.get(name)) and kind.name == "tree":
            found.append(name)
    return found


def _keeps_branches(evidence: Evidence, call: ast.Call) -> bool:
    """Return whether `shared_branches` caches the callee's results, which a batch would compute again."""
    dataflow = evidence.dataflow
    bindings = dataflow.bindings.get(dataflow.variable_of(call.func) or Variable(None, ""), [])
    names = walk(map(evidence.program.statement_of, bindings), ast.Name)
    return any(evidence.program.qualified(name).endswith(".jit_by_branch") for name in names)


def _only_feeds_jit(evidence: Evidence, loop: Loop, call: ast.Call, iterations: LoopFacts) -> bool:
    """Return whether the loop goes through a JAX array, whose rows are only handed to a jitted function."""
    head, dataflow = _header(loop), evidence.dataflow
    kind = iterations.variables.get(dotted(head.iter) or "")
    uses = dataflow.uses[dataflow.variable_of(head.target)] if isinstance(head.target, ast.Name) else [head.target]
    is_jitted = any(is_jit(evidence.program, getattr(x, "func", x)) for x in dataflow.layers(call.func))
    return bool(is_jitted and kind and kind.name == "array") and all(use in call.args for use in uses)


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, dataflow, source = evidence.program, evidence.dataflow, evidence.program.source
    loop, facts = loop_of(program, call), evidence.call(call)
    iterations = evidence.loop(_header(loop).iter) if loop else None
    if not (loop and facts and iterations) or (iterations.total or 0) < FEWEST_ITERATIONS or not facts.numeric_result:
        return []
    is_users = any(isinstance(x, ast.FunctionDef | ast.Lambda) for x in dataflow.reach([call.func]))
    prepared = preparation(dataflow, loop, call) if is_users else None
    if prepared is None:
        return []
    target = _header(loop).target
    changing = dataflow.written_by([target]) | dataflow.changed_by(prepared)
    varying = _varying(evidence, call, facts, changing)
    if not varying or changing & dataflow.captured_by([call.func]) or _keeps_branches(evidence, call):
        return []
    _check_independent(dataflow, loop, call, prepared)

    patch = Patch(program, loop)
    is_eager, items = facts.direct_calls == facts.calls, repeatable_items(patch, _header(loop).iter, iterations)
    if is_eager and _only_feeds_jit(evidence, loop, call, iterations):
        # JAX compiles a program in order to go through the rows of an array.
        items = f"{patch.runtime('host_view')}({items})"
        patch.replace(_header(loop).iter, items)
    header = f"for {source.code(target)} in {items}"
    on_host = host_indexing(patch, varying, facts) if is_eager else []
    row = f"({', '.join(source.code(x, on_host) for x in varying)}{',' if len(varying) == 1 else ''})"
    names = [x.id if isinstance(x, ast.Name) else patch.fresh(f"{_stem(x)}_row") for x in varying]
    single = source.code(call, [source.replacing(x, name) for x, name in zip(varying, names, strict=True)])
    results = patch.fresh(f"{last_name(call.func) or 'batched'}_results")
    comment = f"# The calls of {last_name(call.func) or 'this function'} are independent, and are computed in batches."
    lines, rows = [comment], f"({row} {header})"
    if prepared:
        rows = patch.fresh("rows")
        lines += [f"{rows} = []", patch.function(f"{header}:", source.block(prepared), f"{rows}.append({row})")]
    size = max(
        2,
        min(
            LARGEST_BATCH, iterations.total or 0, BATCH_AMPLITUDES >> (facts.qubits or evidence.record.circuits.qubits)
        ),
    )
    sums = _sums(evidence, loop, iterations) if isinstance(loop, ast.For) else []
    helper, needs_jax = patch.runtime("in_batches"), bool(jax_only_use(dataflow, loop, call, sums))
    options = f"{size}, on_host=False" if needs_jax else str(size)
    lines.append(f"{results} = {helper}(lambda {', '.join(dict.fromkeys(names))}: {single}, {rows}, {options})")
    # The results arrive as NumPy arrays, and adding one to a JAX array would be a dispatch each time.
    for name in sums if is_eager and not needs_jax and evidence.has_fixed_backend else []:
        lines.append(f"{name} = {patch.runtime('host_copy')}({name})")
        patch.insert_after(program.statement_of(loop), f"{name} = {patch.module('jax')}.device_put({name})")
    patch.insert_before(program.statement_of(loop), "\n".join(lines))
    patch.replace(call, f"next({results})")
    for statement in prepared:
        patch.replace_statement(statement, "")
    saving = cost(facts).times(0, 0.7) if facts.direct_calls else evidence.cost_behind([facts]).times(0.8, 0.3)
    if sums and is_eager and not needs_jax:  # the rest of the loop then runs on NumPy
        saving = EstimatedSaving(steady=max(saving.steady, 0.7 * (iterations.seconds - facts.staging_seconds)))
    return [
        Proposal.of(
            patch, call, f"{iterations.total} calls of {ast.unparse(call.func)} are batched with vmap", comment, saving
        )
    ]


def _stem(node: ast.expr) -> str:
    return _stem(node.value) if isinstance(node, ast.Subscript) else last_name(node) or "argument"


RULE = Rule(
    name="vmap",
    summary="Batch independent calls in a loop.",
    tradeoff="A batch needs more memory than one call, and has a compile of its own.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
)
