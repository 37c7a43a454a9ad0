"""A loop no longer waits for each step in order to record or print its result.

JAX computes while Python goes on, until a `float`, `.item()`, `K.numpy` or `print` needs the value. Here a
history keeps the arrays and converts them after the loop, and each print waits until the next one is due,
so the same lines come in the same order. It pays where the host has work of its own in each trip, and a
second core or a GPU does the step meanwhile. A value that decides a branch has to be waited for.
"""

import ast

from ..probes.harness.records import Kind, LoopFacts
from .effects import leaves_jax
from .evidence import Evidence, Stake, cost
from .host_values import converted
from .liveness import Liveness
from .patch import Declined, Patch
from .program import Program, is_call_of, walk
from .purity import Purity, donates
from .rule import Proposal, Rule
from .variables import Variable, Variables

FEWEST_TRIPS = 20
_SILENT = ("", "numpy", "scipy", "jax", "tensorcircuit", "optax", "math", "time")
_WRITERS = ("print", "write", "input", "exit", "debug", "info", "warning", "error")


def _is_print(statement: ast.AST) -> bool:
    return (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Call)
        and ast.unparse(statement.value.func) == "print"
    )


def _record(statement: ast.AST, program: Program) -> tuple[ast.Name, ast.expr, ast.Name] | None:
    """The list, the conversion and the value of `history.append(float(x))`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() as history, "append"), [conversion])):
            value = converted(conversion, program)
            return (history, conversion, value) if isinstance(value, ast.Name) else None
    return None


def _transfers(loop: ast.For, program: Program) -> list[ast.stmt]:
    """Those of every trip. If one prints, the occasional prints have to keep their place in line too."""
    always = [x for x in loop.body if _is_print(x) or _record(x, program)]
    prints = [x for x in walk(loop.body, ast.stmt) if _is_print(x)] if any(map(_is_print, always)) else []
    return list(dict.fromkeys([*always, *prints]))


def _results(variables: Variables, loop: ast.For, steps: list[ast.Assign]) -> set[Variable]:
    """What the steps give, and all that the loop derives from it."""
    found = variables.written_by(steps)
    assignments: list[ast.stmt] = [*walk(loop, ast.Assign), *walk(loop, ast.AugAssign)]
    while new := variables.written_by(x for x in assignments if found & set(variables.read_by([x]))) - found:
        found |= new
    return found


def _steps(loop: ast.For) -> list[ast.Assign]:
    return [x for x in loop.body if isinstance(x, ast.Assign) and isinstance(x.value, ast.Call)]


def find(program: Program) -> list[ast.For]:
    """Loops that convert or print, on every trip, what a call has just returned."""
    variables = Variables(program)
    loops = {loop: _transfers(loop, program) for loop in program.own(ast.For)}
    return [
        x for x, found in loops.items() if found and variables.written_by(_steps(x)) & set(variables.read_by(found))
    ]


def _check_rest(evidence: Evidence, loop: ast.For, results: set[Variable], deferred: list[ast.stmt]) -> None:
    program, variables = evidence.program, evidence.variables
    if loop.orelse or any(isinstance(x, ast.Return | ast.Yield | ast.Raise | ast.Assert) for x in ast.walk(loop)):
        raise Declined("the loop can be left without passing its end")
    if donates(program):
        raise Declined("a jit may consume the array that would be kept")
    for branch in walk(loop, ast.If):
        if results & set(variables.read_by([branch.test])):
            raise Declined(f"the result decides the branch at line {branch.lineno}, and has to be waited for")
    rest = [x for x in walk(loop.body, ast.Call) if program.statement_of(x) not in deferred]
    for call in (x for x in rest if program.statement_of(x) in loop.body and leaves_jax(program, x)):
        if results & set(variables.read_by([call])):
            raise Declined(f"line {call.lineno} needs the result on the host in each trip")
    for call in walk(variables.reach(rest), ast.Call) if any(map(_is_print, deferred)) else []:
        if program.qualified(call.func).partition(".")[0] not in _SILENT or is_call_of(call, *_WRITERS):
            raise Declined(f"line {call.lineno} may write too, and the order of the lines would change")


def _late_print(statement: ast.stmt, purity: Purity, trips: LoopFacts) -> str:
    """The arguments of `later`: the print as a function, and the values that it is to show."""
    (call, *_) = walk(statement, ast.Call)
    callees = [x.func for x in walk(call, ast.Call)]
    is_plain = purity.variables.reach(callees) == callees and purity.is_pure([*call.args, *call.keywords])
    names = purity.inputs([call], call) if is_plain else []
    kinds = [trips.variables.get(name, Kind("other")).name for name in names]
    if not is_plain or not all(map(str.isidentifier, names)) or set(kinds) - {"array", "float", "int"}:
        raise Declined(f"line {statement.lineno} prints something that could be different a trip later")
    return ", ".join([f"lambda {', '.join(names)}".rstrip() + f": {purity.program.source.code(call)}", *names])


def _check_history(history: ast.Name, loop: ast.For, liveness: Liveness) -> None:
    program, start = liveness.program, liveness.binder(history)
    sides = [start.targets[-1], start.value] if isinstance(start, ast.Assign) and len(start.targets) == 1 else []
    parts = [list(map(ast.unparse, x.elts if isinstance(x, ast.Tuple) else [x])) for x in sides]
    is_new = (history.id, "[]") in zip(*parts, strict=False)
    others = [x for x in liveness.uses[liveness.variables.of(history)] if x is not history]
    is_private = all(
        x.lineno > (loop.end_lineno or 0) and program.function_of(x) is program.function_of(loop) for x in others
    )
    if not (is_new and start in program.block_of(loop) and is_private):
        raise Declined(f"{history.id} may be read before the loop has ended")


def rewrite(loop: ast.For, evidence: Evidence) -> list[Proposal]:
    program, variables, trips = evidence.program, evidence.variables, evidence.loop(loop.iter)
    steps = {x: facts for x in _steps(loop) if (facts := evidence.call(x.value)) and facts.jitted}
    if not (steps and trips) or trips.traced or trips.trips < FEWEST_TRIPS * trips.entries:
        return []
    # Only the shorter of the two can be hidden behind the other.
    deferred = _transfers(loop, program)
    host = evidence.cost_of_lines(
        [*(x for x in variables.reach(x for x in loop.body if x not in steps) if isinstance(x, ast.stmt))]
    )
    stake = Stake(0.0, 0.9 * min(host.steady, sum(cost(x).steady for x in steps.values())))
    _check_rest(evidence, loop, _results(variables, loop, list(steps)), deferred)
    patch, purity = Patch(program, loop), Purity(Liveness(variables))
    comment = "# The loop does not wait for a step in order to record or print its result."
    before, after, later = [comment], [], patch.fresh("later")
    for statement in deferred:
        if record := _record(statement, program):
            history, conversion, value = record
            if trips.variables.get(value.id, Kind("other")).name == "array":
                _check_history(history, loop, purity.liveness)
                patch.replace(conversion, value.id)
                after.append(f"{history.id} = [{patch.source.code(conversion)} for {value.id} in {history.id}]")
        else:
            patch.replace(statement, f"{later}({_late_print(statement, purity, trips)})")
    if any(map(_is_print, deferred)):
        before.append(f"{later} = {patch.inline('late')}()")
        after.insert(0, f"{later}()")
    if not after:
        return []
    patch.insert_before(loop, "\n".join(before))
    patch.insert_after(loop, "\n".join(after))
    return [Proposal.of(patch, loop, "the loop records and prints its results without waiting", comment, stake)]


RULE = Rule(
    name="defer_transfers",
    summary="Record and print results without waiting for each step.",
    tradeoff="Each line appears one print later, and is lost if the loop fails in between.",
    find=find,
    rewrite=rewrite,
)
