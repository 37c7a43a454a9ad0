"""Independent calls in a Python loop are computed together with `jax.vmap`.

The loop stays, and takes its results one by one from batches, so whatever else it does happens as
before. Random numbers that it draws for the calls are drawn first, in the same order. A batch is
kept small enough for its states to fit into the processor's cache.
"""

import ast
import itertools

from ..probes.harness.records import CallFacts, LoopFacts
from ..probes.harness.sites import dotted
from .effects import draws, jumps, side_effect
from .evidence import Evidence, cost
from .patch import Declined, Patch
from .program import COMPREHENSIONS, Program, arguments_of, has_plain_arguments, is_call_of, last_name, walk
from .rule import Proposal, Rule
from .source import Edit
from .variables import Variable, Variables

FEWEST_TRIPS = 4
LARGEST_BATCH = 512
BATCH_AMPLITUDES = 2**19

Loop = ast.For | ast.ListComp | ast.GeneratorExp


def loop_of(program: Program, call: ast.Call) -> Loop | None:
    """The loop that makes this call once on every trip."""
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


def preparation(variables: Variables, loop: Loop, call: ast.Call) -> list[ast.stmt] | None:
    """The statements that compute the call's arguments; None if they depend on earlier results."""
    program = variables.program
    body = loop.body if isinstance(loop, ast.For) else []
    before = body[: body.index(program.statement_of(call))] if body else []
    prepared: list[ast.stmt] = []
    for statement in reversed(before):
        if variables.changed_by([statement]) & set(variables.read_by([call, *prepared])):
            prepared.insert(0, statement)
    rest = [statement for statement in body if statement not in prepared]
    changed = variables.changed_by(rest) if body else set()
    if changed & variables.captured_by([call, _header(loop).iter, *prepared]):
        return None
    moved = variables.changed_by(prepared)
    inside = set(ast.walk(call))
    if any(variables.of(x) in moved and x not in inside for x in walk(rest, ast.Name)):
        raise Declined("the rest of the loop reads what is prepared for the call")
    drawing = [x for x in walk(variables.reach(body or [loop]), ast.Call) if draws(program, x)]
    early = set(walk(variables.reach([*prepared, call]), ast.Call))
    if early.intersection(drawing) and not early.issuperset(drawing):
        raise Declined("the loop draws random numbers for other uses too, whose order would change")
    return prepared


def repeatable_items(patch: Patch, head: ast.expr, facts: LoopFacts) -> str:
    """The loop's iterable, to be gone through a second time."""
    if isinstance(head, ast.Call) and is_call_of(head, "tqdm", "trange") and head.args:
        arguments = ", ".join(map(patch.source.code, head.args))
        return f"range({arguments})" if is_call_of(head, "trange") else repeatable_items(patch, head.args[0], facts)
    repeatable = ("range", "zip", "enumerate", "len", "reversed", "product", "linspace", "arange", "items", "values")
    once = [x for x in ast.walk(head) if (kind := facts.variables.get(dotted(x) or "")) and kind.name == "iterator"]
    if once or not all(is_call_of(call, *repeatable) for call in walk(head, ast.Call)):
        raise Declined("the loop's items can be gone through only once")
    return patch.source.code(head)


def _varying(evidence: Evidence, call: ast.Call, facts: CallFacts, changing: set[Variable]) -> list[ast.expr]:
    program, found = evidence.program, []
    for key, argument in arguments_of(call).items():
        reads = {evidence.variables.of(x) for x in ast.walk(argument)}
        if reads & changing or any(draws(program, x) for x in walk(evidence.variables.reach([argument]), ast.Call)):
            seen = facts.arguments[key]
            if not (seen.kind.traceable or seen.kind.name == "int") or (seen.kind.detail and seen.distinct > 1):
                return []
            found.append(argument)
    return found


def _sums(evidence: Evidence, loop: ast.For, facts: LoopFacts) -> list[str]:
    """The dictionaries and lists of arrays that the loop only adds to."""
    program, found = evidence.program, []
    targets = [statement.target for statement in walk(loop.body, ast.AugAssign)]
    roots = [x.value if isinstance(x, ast.Subscript) else x for x in targets]
    for name in dict.fromkeys(x.id for x in roots if isinstance(x, ast.Name)):
        uses = [x for x in walk(loop, ast.Name) if x.id == name and x not in roots]
        only_keys = all(isinstance(parent := program.parents[x], ast.For) and parent.iter is x for x in uses)
        # A second name for a container would not see the copy; a literal that is bound here has none.
        bindings = evidence.variables.bindings.get(evidence.variables.resolve(name, loop), [])
        is_own = all(program.statement_of(x) in program.block_of(loop) or x in roots for x in bindings)
        is_lent = any(
            x.id == name and isinstance(x.ctx, ast.Load) and x.lineno < loop.lineno
            for x in walk(program.block_of(loop), ast.Name)
        )
        if only_keys and is_own and not is_lent and (kind := facts.variables.get(name)) and kind.name == "tree":
            found.append(name)
    return found


def host_indexing(patch: Patch, arguments: list[ast.expr], facts: CallFacts) -> list[Edit]:
    """Edits that take rows of JAX arrays with NumPy, which is no dispatch."""
    roots = [x.value for x in arguments if isinstance(x, ast.Subscript)]
    kinds = {root: facts.variables.get(dotted(root) or "") for root in roots}
    arrays = [root for root, kind in kinds.items() if kind and kind.name == "array" and "key" not in kind.detail]
    return [patch.source.replacing(x, f"{patch.module('numpy')}.asarray({dotted(x)})") for x in arrays]


def _keeps_branches(evidence: Evidence, call: ast.Call) -> bool:
    """A batch would compute again what `shared_branches` has kept."""
    variables = evidence.variables
    bindings = variables.bindings.get(variables.of(call.func) or Variable(None, ""), [])
    names = walk(map(evidence.program.statement_of, bindings), ast.Name)
    return any(evidence.program.qualified(name).endswith(".jit_by_branch") for name in names)


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, variables, source = evidence.program, evidence.variables, evidence.program.source
    loop, facts = loop_of(program, call), evidence.call(call)
    trips = evidence.loop(_header(loop).iter) if loop else None
    if not (loop and facts and trips) or (trips.total or 0) < FEWEST_TRIPS or not facts.numeric_result:
        return []
    is_users = any(isinstance(x, ast.FunctionDef | ast.Lambda) for x in variables.reach([call.func]))
    prepared = preparation(variables, loop, call) if is_users else None
    if prepared is None:
        return []
    target = _header(loop).target
    changing = variables.written_by([target]) | variables.changed_by(prepared)
    varying = _varying(evidence, call, facts, changing)
    if not varying or changing & variables.captured_by([call.func]) or _keeps_branches(evidence, call):
        return []
    if problem := side_effect(variables, [call.func]) or "the loop can end early" * jumps([loop]):
        raise Declined(problem)

    patch = Patch(program, loop)
    header = f"for {source.code(target)} in {repeatable_items(patch, _header(loop).iter, trips)}"
    is_eager = facts.direct_calls == facts.calls
    on_host = host_indexing(patch, varying, facts) if is_eager else []
    row = f"({', '.join(source.code(x, on_host) for x in varying)}{',' * (len(varying) == 1)})"
    names = [x.id if isinstance(x, ast.Name) else patch.fresh(f"{_stem(x)}_row") for x in varying]
    single = source.code(call, [source.replacing(x, name) for x, name in zip(varying, names, strict=True)])
    results = patch.fresh(f"{last_name(call.func) or 'batched'}_results")
    comment = f"# The calls of {last_name(call.func) or 'this function'} are independent, and are computed in batches."
    lines, rows = [comment], f"({row} {header})"
    if prepared:
        rows = patch.fresh("rows")
        lines += [f"{rows} = []", patch.function(f"{header}:", source.block(prepared), f"{rows}.append({row})")]
    size = max(
        2, min(LARGEST_BATCH, trips.total or 0, BATCH_AMPLITUDES >> (facts.qubits or evidence.record.circuits.qubits))
    )
    helper = patch.inline("batches")
    lines.append(f"{results} = {helper}(lambda {', '.join(dict.fromkeys(names))}: {single}, {rows}, {size})")
    # The results arrive as NumPy arrays, and adding one to a JAX array would be a dispatch each time.
    for name in _sums(evidence, loop, trips) if is_eager and isinstance(loop, ast.For) else []:
        jax = patch.module("jax")
        lines.append(f"{name} = {jax}.tree.map({patch.module('numpy')}.array, {name})")
        patch.insert_after(program.statement_of(loop), f"{name} = {jax}.device_put({name})")
    patch.insert_before(program.statement_of(loop), "\n".join(lines))
    patch.replace(call, f"next({results})")
    for statement in prepared:
        patch.replace_statement(statement, "")
    stake = cost(facts).times(0, 0.7) if facts.direct_calls else evidence.cost_behind([facts]).times(0.8, 0.3)
    return [
        Proposal.of(
            patch, call, f"{trips.total} calls of {ast.unparse(call.func)} are batched with vmap", comment, stake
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
)
