"""A loop no longer waits for each step in order to record or print its result.

JAX computes while Python goes on, until a `float`, `.item()`, `K.numpy` or `print` needs the value. Here a history
keeps the arrays and converts them after the loop, and each print waits until the next one is due, so the same lines
come in the same order. It pays where the host has work of its own in each iteration, and a second core or a GPU does
the step meanwhile. A value that decides a branch has to be waited for. No workload is known on which this rule gains
enough to be kept; it has been measured only on two CPU cores.

Proved from the source: the back end is always JAX. Nothing else in the loop prints, the history is read only after
the loop, and no recorded value is changed in place.

Checked when the script runs: a waiting print keeps a copy of any value that can change. A `finally` block prints
the last line and converts the history, also when the loop fails or is interrupted.
"""

import ast

from ....probes.harness.protocol import Kind, LoopFacts
from ...analysis.cache_inputs import cache_inputs
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import effects_in, is_pure, may_change
from ...analysis.host_transfers import converted, leaves_jax
from ...analysis.library_effects import Effect
from ...analysis.library_model import donates
from ...analysis.liveness import Liveness
from ...analysis.program import Program, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule

FEWEST_ITERATIONS = 20


def _is_print(statement: ast.AST) -> bool:
    return (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.value.func) == "print"
    )


def _record(statement: ast.AST, program: Program) -> tuple[ast.Name, ast.expr, ast.Name] | None:
    """Return the list, the conversion and the value of `history.append(float(x))`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() as history, "append"), [conversion])):
            value = converted(conversion, program)
            return (history, conversion, value) if isinstance(value, ast.Name) else None
    return None


def _transfers(loop: ast.For, program: Program) -> list[ast.stmt]:
    """Return the transfers of every iteration. If one prints, the occasional prints are deferred too."""
    always = [x for x in loop.body if _is_print(x) or _record(x, program)]
    prints = [x for x in walk(loop.body, ast.stmt) if _is_print(x)] if any(map(_is_print, always)) else []
    return list(dict.fromkeys([*always, *prints]))


def _results(dataflow: Dataflow, loop: ast.For, steps: list[ast.Assign]) -> set[Variable]:
    """Return the variables that the steps bind, and all that the loop derives from them."""
    found = dataflow.written_by(steps)
    assignments: list[ast.stmt] = [*walk(loop, ast.Assign), *walk(loop, ast.AugAssign)]
    while new := dataflow.written_by(x for x in assignments if found & set(dataflow.read_by([x]))) - found:
        found |= new
    return found


def _steps(loop: ast.For) -> list[ast.Assign]:
    return [x for x in loop.body if isinstance(x, ast.Assign) and isinstance(x.value, ast.Call)]


def find(program: Program) -> list[ast.For]:
    """Return the loops that convert or print, on every iteration, what a call has just returned."""
    dataflow = dataflow_of(program)
    loops = {loop: _transfers(loop, program) for loop in program.own(ast.For)}
    return [x for x, found in loops.items() if found and dataflow.written_by(_steps(x)) & set(dataflow.read_by(found))]


def _check_rest(evidence: Evidence, loop: ast.For, results: set[Variable], deferred: list[ast.stmt]) -> None:
    program, dataflow = evidence.program, evidence.dataflow
    if loop.orelse or any(isinstance(x, ast.Yield | ast.YieldFrom) for x in ast.walk(loop)):
        raise Declined("other code runs before the loop has handed over its results")
    if donates(program):
        raise Declined("a jit may consume the array that would be kept")
    for branch in walk(loop, ast.If):
        if results & set(dataflow.read_by([branch.test])):
            raise Declined(f"the result decides the branch at line {branch.lineno}, and has to be waited for")
    rest = [x for x in walk(loop.body, ast.Call) if program.statement_of(x) not in deferred]
    for call in (x for x in rest if program.statement_of(x) in loop.body and leaves_jax(program, x)):
        if results & set(dataflow.read_by([call])):
            raise Declined(f"line {call.lineno} needs the result on the host in each iteration")
    for node, effect in effects_in(dataflow, [*rest, loop.iter]) if any(map(_is_print, deferred)) else []:
        if effect in (Effect.OUTPUT, Effect.UNKNOWN):
            raise Declined(f"line {node.lineno} may write too, and the order of the lines would change")


def _late_print(statement: ast.stmt, dataflow: Dataflow, iterations: LoopFacts) -> str:
    """Return the arguments of `later`: the print as a function, and the values that it is to show."""
    (call, *_) = walk(statement, ast.Call)
    callees = [x.func for x in walk(call, ast.Call)]
    is_plain = dataflow.reach(callees) == callees and is_pure(dataflow, [*call.args, *call.keywords])
    names = cache_inputs(dataflow, [call], call) if is_plain else []
    kinds = [iterations.variables.get(name, Kind("other")).name for name in names]
    if not is_plain or not all(map(str.isidentifier, names)) or set(kinds) - {"array", "float", "int"}:
        raise Declined(f"line {statement.lineno} prints something that could be different an iteration later")
    return ", ".join([f"lambda {', '.join(names)}".rstrip() + f": {dataflow.program.source.code(call)}", *names])


def _check_history(history: ast.Name, loop: ast.For, liveness: Liveness) -> None:
    program, start = liveness.program, liveness.binder(history)
    sides = [start.targets[-1], start.value] if isinstance(start, ast.Assign) and len(start.targets) == 1 else []
    parts = [list(map(ast.unparse, x.elts if isinstance(x, ast.Tuple) else [x])) for x in sides]
    is_new = (history.id, "[]") in zip(*parts, strict=False)
    others = [x for x in liveness.uses[liveness.scopes.variable_of(history)] if x is not history]
    is_private = all(
        x.lineno > (loop.end_lineno or 0) and program.function_of(x) is program.function_of(loop) for x in others
    )
    if not (is_new and start in program.block_of(loop) and is_private):
        raise Declined(f"{history.id} may be read before the loop has ended")


def rewrite(loop: ast.For, evidence: Evidence) -> list[Proposal]:
    program, dataflow, iterations = evidence.program, evidence.dataflow, evidence.loop(loop.iter)
    steps = {x: facts for x in _steps(loop) if (facts := evidence.call(x.value)) and facts.jitted}
    if (
        not (steps and iterations)
        or iterations.traced
        or iterations.iterations < FEWEST_ITERATIONS * iterations.entries
    ):
        return []
    # Only the shorter of the two can be hidden behind the other.
    deferred = _transfers(loop, program)
    host = evidence.cost_of_lines(
        [*(x for x in dataflow.reach(x for x in loop.body if x not in steps) if isinstance(x, ast.stmt))]
    )
    saving = EstimatedSaving(0.0, 0.9 * min(host.steady, sum(cost(x).steady for x in steps.values())))
    _check_rest(evidence, loop, _results(dataflow, loop, list(steps)), deferred)
    patch = Patch(program, loop)
    comment = "# The loop does not wait for a step in order to record or print its result."
    before, after, edits, later = [comment], [], [], patch.fresh("later")
    for statement in deferred:
        if record := _record(statement, program):
            history, conversion, value = record
            if iterations.variables.get(value.id, Kind("other")).name == "array":
                _check_history(history, loop, dataflow.liveness)
                if may_change(dataflow, loop.body, [value]):
                    raise Declined(f"{value.id} may be changed in place before it is recorded")
                edits.append(patch.source.replacing(conversion, value.id))
                after.append(f"{history.id} = [{patch.source.code(conversion)} for {value.id} in {history.id}]")
        else:
            edits.append(patch.source.replacing(statement, f"{later}({_late_print(statement, dataflow, iterations)})"))
    if any(map(_is_print, deferred)):
        before.append(f"{later} = {patch.inline('deferred_action')}()")
        after.insert(0, f"{later}()")
    if not after:
        return []
    guarded = [patch.function("try:", patch.block([loop], edits)), patch.function("finally:", *after)]
    patch.replace_statement(loop, "\n".join(before + guarded))
    return [Proposal.of(patch, loop, "the loop records and prints its results without waiting", comment, saving)]


RULE = Rule(
    name="defer_transfers",
    summary="Record and print results without waiting for each step.",
    tradeoff="Each line appears one print later.",
    find=find,
    rewrite=rewrite,
)
