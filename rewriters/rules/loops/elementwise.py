"""A Python loop that computes one number at a time, such as a phase for each amplitude, runs on whole arrays.

The loop's body becomes a function, with its text unchanged. `for_all` calls it once, with stand-ins that hold the
numbers of all iterations, so each operator and each function of NumPy, `math` or `cmath` acts on an array. The body may
write entries of arrays, append to lists, add to sums, call the script's own functions and branch. A comprehension
is computed in the same way by `values_of`.

Proved from the source: the body calls only what is known to be free of side effects, cannot end the loop early, and
hands on no variable other than sums.

Checked when the script runs: every operation is on single numbers, no iteration touches an entry that another writes,
no integer reaches 2^53, and nothing overflows or divides by zero. Otherwise the body runs once for each item.
"""

import ast

import numpy as np

from ...analysis.dataflow import Dataflow
from ...analysis.effects import effects_in, side_effect
from ...analysis.program import Program, is_call_of, last_name, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

FEWEST_ITERATIONS = 256
STEADY_FRACTION = 0.95
# Of `math`, `cmath` and NumPy, beside the ufuncs; see runtime/elementwise/functions.py.
_FUNCTIONS = frozenset("pow phase asin acos atan atan2 real imag angle sinc float64 complex128".split())
_READ_ALL = ("sum", "fsum", "prod", "list", "tuple")
_CONSUMERS = (*_READ_ALL, "min", "max", "any", "all")
# With these, the body could tell a stand-in from a number, or have an effect that is not noted.
_UNSUITABLE = (
    ast.Try,
    ast.With,
    ast.Global,
    ast.Nonlocal,
    ast.Yield,
    ast.YieldFrom,
    ast.NamedExpr,
    ast.Await,
    ast.Match,
    ast.Raise,
    ast.Assert,
    ast.Delete,
    ast.Import,
    ast.ImportFrom,
)

Loop = ast.For | ast.ListComp | ast.GeneratorExp


def header_of(loop: Loop) -> ast.For | ast.comprehension:
    return loop if isinstance(loop, ast.For) else loop.generators[0]


def body_of(loop: Loop) -> list[ast.AST]:
    return list(loop.body) if isinstance(loop, ast.For) else [loop.elt]


def _items(loop: Loop) -> tuple[list[ast.expr], list[ast.expr], bool] | None:
    """Return the names of the items, the sequences that they come from, and whether they are numbered."""
    target, items, names = header_of(loop).target, header_of(loop).iter, list[ast.expr]()
    match items, target:
        case ast.Call(ast.Name("enumerate"), [inner], []), ast.Tuple([number, others]):
            names, items, target = [number], inner, others
    match items, target:
        case ast.Call(ast.Name("zip"), parts, []), ast.Tuple(rest) if len(parts) == len(rest):
            sequences = parts
        case _:
            sequences, rest = [items], [target]
    is_plain = all(isinstance(x, ast.Name) for x in names + rest) and not walk(sequences, ast.Starred)
    return (names + rest, sequences, bool(names)) if is_plain else None


def _is_simple(program: Program, loop: Loop) -> bool:
    # A function that outlives its iteration sees the loop's last item, which it would not as part of a function.
    for node in walk(body_of(loop), ast.AST):
        is_consumed = isinstance(node, ast.GeneratorExp) and is_call_of(program.parents[node], *_CONSUMERS)
        if isinstance(node, ast.Lambda | ast.FunctionDef | ast.ClassDef | ast.GeneratorExp) and not is_consumed:
            return False
    if isinstance(loop, ast.For):
        return not loop.orelse
    is_read_whole = isinstance(loop, ast.ListComp) or is_call_of(program.parents[loop], *_READ_ALL)
    return is_read_whole and len(loop.generators) == 1 and not loop.generators[0].ifs


def find(program: Program) -> list[Loop]:
    loops: list[Loop] = [*program.own(ast.For), *program.own(ast.ListComp), *program.own(ast.GeneratorExp)]
    return [loop for loop in loops if _is_simple(program, loop) and _items(loop)]


def _acts_on_arrays(qualified: str) -> bool:
    module, _, name = qualified.rpartition(".")
    is_known = name in _FUNCTIONS or isinstance(vars(np).get(name), np.ufunc) or qualified == "math.prod"
    return is_known and module in ("numpy", "math", "cmath")


def is_scalar_code(dataflow: Dataflow, loop: Loop) -> bool:
    """Return whether a loop's body uses no library but those for numbers, and no circuit."""
    code = dataflow.reach(body_of(loop))
    names = [dataflow.program.qualified(x.func) for x in walk(code, ast.Call)]
    methods = [x.func for x in walk(code, ast.Call) if isinstance(x.func, ast.Attribute)]
    known = dataflow.program.methods.union("append count conj conjugate item bit_count".split())
    return (
        all(_acts_on_arrays(name) for name in names if name)
        and all(dataflow.program.qualified(x) or last_name(x) in known for x in methods)
        and not any(isinstance(x, (*_UNSUITABLE, ast.MatMult)) for x in walk(code, ast.AST))
        and not any(ast.unparse(x.comparators[0]) != "None" for x in walk(code, ast.Compare) if _is_identity(x))
        and not effects_in(dataflow, body_of(loop))
    )


def _is_identity(test: ast.Compare) -> bool:
    return any(isinstance(x, ast.Is | ast.IsNot) for x in test.ops)


def _sums(dataflow: Dataflow, loop: ast.For) -> list[str]:
    """Return the variables that the body only adds to. Decline if it hands on any other."""
    liveness, program = dataflow.liveness, dataflow.program
    adding = [x.target for x in walk(loop.body, ast.AugAssign) if isinstance(x.op, ast.Add | ast.Sub)]
    inflow = {dataflow.resolve(x.id, x) for x in liveness.inflow([loop])}
    handed: set[Variable] = liveness.stored_by([loop]) & inflow.union(liveness.outflow([loop]))
    elsewhere = dataflow.captured_by(dataflow.reach([loop])[1:])
    for variable in sorted(handed, key=lambda x: x.name):
        uses = [x for x in walk(loop, ast.Name) if dataflow.variable_of(x) == variable]
        if variable in elsewhere or not all(x in adding for x in uses):
            raise Declined(f"{variable.name} is handed on from one iteration, and is not just a sum")
    for jump in [*walk(loop.body, ast.Break), *walk(loop.body, ast.Return)]:
        if isinstance(jump, ast.Return) or program.loops_around(jump)[0] is loop:
            raise Declined("the loop can end early")
    return sorted(x.name for x in handed)


def _rewrite_loop(
    patch: Patch, dataflow: Dataflow, loop: ast.For, parameters: list[str], items: str, comment: str
) -> None:
    sums, name = _sums(dataflow, loop), patch.fresh("one_item")
    listed = f"[{', '.join(sums)}]"
    ending = f"return {listed}" if sums else "return"
    skips = [x for x in walk(loop.body, ast.Continue) if patch.program.loops_around(x)[0] is loop]
    body = patch.block(loop.body, [patch.source.replacing(x, ending) for x in skips])
    function = patch.function(f"def {name}({', '.join(parameters + sums)}):", body, ending if sums else "")
    call = f"{patch.runtime('for_all')}({name}, {items}"
    call = f"{listed} = {call}, sums={listed})" if sums else f"{call})"
    patch.replace_statements([loop], f"{comment}\n{function}\n\n{call}")


def _becomes_array(program: Program, loop: Loop) -> bool:
    match program.parents[loop]:
        case ast.Call(function, [ast.ListComp()], []):
            return program.qualified(function) in ("numpy.array", "numpy.asarray", "numpy.sum")
    return False


def rewrite(loop: Loop, evidence: Evidence) -> list[Proposal]:
    program, dataflow, facts = evidence.program, evidence.dataflow, evidence.idle_loop(header_of(loop).iter)
    statement, functions = program.statement_of(loop), dataflow.reach(body_of(loop))[len(body_of(loop)) :]
    if not facts or (facts.total or 0) < FEWEST_ITERATIONS or facts.traced or not (found := _items(loop)):
        return []
    is_in_class = isinstance(program.parents[statement], ast.ClassDef)
    if is_in_class or not is_scalar_code(dataflow, loop):
        return []
    if not isinstance(loop, ast.For) and (problem := side_effect(dataflow, [loop.elt])):
        raise Declined(problem)
    (names, sequences, is_numbered), patch = found, Patch(program, loop)
    parameters = list(map(ast.unparse, names))
    if len(set(parameters)) < len(parameters):
        return []
    items = ", ".join([*map(patch.source.code, sequences), *["numbered=True"] * is_numbered])
    comment = "# All items are computed at once, with NumPy's operations on arrays."
    if isinstance(loop, ast.For):
        _rewrite_loop(patch, dataflow, loop, parameters, items, comment)
    else:
        items += ", as_array=True" if _becomes_array(program, loop) else ""
        entry = f"lambda {', '.join(parameters)}: ({patch.source.code(loop.elt)})"
        call = f"{patch.runtime('values_of')}({entry}, {items})"
        # A generator that is the only argument of a call shares its brackets.
        patch.replace(loop, f"({call})" if isinstance(loop, ast.GeneratorExp) else call)
        patch.insert_before(statement, comment)
    spent = evidence.cost_of_lines([statement, *map(program.statement_of, functions)])
    saving = EstimatedSaving(steady=STEADY_FRACTION * spent.steady)
    return [Proposal.of(patch, loop, f"the loop over {facts.total} numbers runs on arrays", comment, saving)]


RULE = Rule(
    name="elementwise",
    summary="Run a Python loop over single numbers as operations on arrays.",
    tradeoff="Each intermediate number becomes an array, and the last digit may be rounded differently.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
)
