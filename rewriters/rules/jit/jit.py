"""A function that builds its circuit in Python on each call is compiled once instead.

The jit goes around the outermost call that is free of side effects, so around the gradient and not inside it. It is
built where nothing that the function reads changes any more. A function that runs once is left alone, since
compiling it would cost more than running it.

Proved from the source: all that it calls is known to be free of side effects, and it changes no object that
outlives the call. A plain `jax.jit` is written only if the back end is always JAX, no branch can need the value of
an argument, no integer is traced, and nothing that the function reads can change.

Checked when the script runs: in every other case `guarded_jit` takes its place. It compares the values that may
change, even under another name, and compiles anew when they have. It runs the original function on another back
end, where JAX cannot trace a call, where an integer would overflow, and while values keep changing.
"""

import ast

from ....probes.harness.protocol import CallFacts
from ....probes.harness.values import MOST_DISTINCT
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import side_effect
from ...analysis.library_model import is_solver
from ...analysis.program import Program, arguments_of, has_plain_arguments, last_name, position
from ...analysis.traced_values import parameters_for
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence, cost
from ...rule import Proposal, Rule
from ._guards import is_always_traceable, jit_and_options, may_hold_integers, place_jit

# An argument is static only if each of its values serves this many calls.
CALLS_PER_STATIC_VALUE = 4


def find(program: Program) -> list[ast.Call]:
    """Return the calls of the user's functions, and of transforms of them, that may build a circuit."""
    dataflow = dataflow_of(program)

    def builds_circuit(call: ast.Call) -> bool:
        callee = [call.func, *call.args[:1]] if is_solver(program, call) else [call.func]
        return dataflow.builds_circuit(dataflow.reach(callee)[len(callee) :])

    return [call for call in program.own(ast.Call) if has_plain_arguments(call) and builds_circuit(call)]


def _roles(facts: CallFacts) -> tuple[list[str], list[str]]:
    """Return the arguments that become static, and those that cannot be hashed and so are built in."""
    static: list[str] = []
    fixed: list[str] = []
    for key, argument in facts.arguments.items():
        kind = argument.kind
        few = argument.distinct < MOST_DISTINCT and argument.distinct * CALLS_PER_STATIC_VALUE <= facts.calls
        few |= argument.distinct == 1
        if kind.traceable or (kind.name in ("int", "sequence") and not few):
            continue
        if kind.name in ("circuit", "iterator", "optimizer") or not few:
            raise Declined(f"argument {key} is neither an array nor a constant")
        (static if kind.name in ("int", "static") or kind.detail == "hashable" else fixed).append(key)
    return static, fixed


def _name_for(callee: ast.expr) -> str:
    """Return `loss` for `self.loss`, and `value_and_grad_loss` for `jax.value_and_grad(loss)`."""
    if isinstance(callee, ast.Call):
        return "_".join(filter(None, [last_name(callee.func), *map(_name_for, callee.args[:1])]))
    return last_name(callee)


def _check_no_float_is_fed_back(dataflow: Dataflow, call: ast.Call, facts: CallFacts) -> None:
    """Decline if a Python float, such as a time, goes round through the function and would lose digits each time."""
    arguments, results = arguments_of(call), dataflow.written_by([dataflow.program.statement_of(call)])
    floats = [arguments[key] for key, x in facts.arguments.items() if x.kind.name == "float" and key in arguments]
    returns_number = facts.result and (facts.result.name == "float" or may_hold_integers(facts.result))
    if returns_number and (fed := [x for x in floats if dataflow.variable_of(x) in results]):
        raise Declined(f"{ast.unparse(fed[0])} is a Python float that is fed back, and would add up JAX's rounding")


def _is_proved(evidence: Evidence, call: ast.Call, callee: ast.expr, facts: CallFacts, kept: list[str]) -> bool:
    """Return whether a plain jit serves every run. The arguments `kept` are not traced."""
    dataflow, arguments = evidence.dataflow, arguments_of(call)
    traced = [key for key in facts.arguments if key not in kept]
    given = [arguments.get(key) if callee is call.func else None for key in kept]
    are_constants = all(x and all(isinstance(y, ast.Constant | ast.List) for y in dataflow.origins(x)) for x in given)
    return (
        are_constants
        and not any(may_hold_integers(facts.arguments[key].kind) for key in traced)
        and is_always_traceable(evidence, [callee], parameters_for(dataflow, callee, traced))
    )


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, dataflow, facts = evidence.program, evidence.dataflow, evidence.call(call)
    if facts is None or facts.jitted or facts.direct_calls < 2 or not facts.numeric_result or not facts.eager_gates:
        return []
    solver = is_solver(program, call)
    callee = call.args[0] if solver else call.func
    static, fixed = _roles(facts)
    if fixed and solver:
        raise Declined("the solver passes an argument that is neither an array nor a constant")
    arguments = arguments_of(call)
    code = [callee, *(arguments[key] for key in fixed)]
    if effect := side_effect(dataflow, code):
        raise Declined(effect)
    _check_no_float_is_fed_back(dataflow, call, facts)
    place, compared = place_jit(dataflow, code, call)
    patch = Patch(program, min(place, call, key=position))
    name, function = patch.fresh(f"{_name_for(callee) or 'function'}_jit"), program.source.code(callee)
    passed = [key for key in facts.arguments if key not in fixed]
    # JAX keeps its traces by function, so a jit that is built again needs a new function.
    if fixed or program.loops_around(place) or program.function_of(place) is not program.tree:
        function = _closure(patch, call, callee, fixed) if fixed else f"{patch.module('functools')}.partial({function})"
    statics = {
        "static_argnums": [passed.index(key) for key in static if key.isdigit() or fixed],
        "static_argnames": [key for key in static if not key.isdigit() and not fixed],
    }
    options = [f"{option}={listed}" for option, listed in statics.items() if listed]
    jit, *options = jit_and_options(patch, _is_proved(evidence, call, callee, facts, static + fixed), compared, options)
    comment = f"# {name} is compiled once, instead of building its circuit on each call."
    patch.insert_before(place, f"{comment}\n{name} = {jit}({', '.join([function, *options])})")
    if fixed:
        patch.replace(call, f"{name}({', '.join(program.source.code(arguments[key]) for key in passed)})")
    else:
        patch.replace(callee, name)
    change = f"{ast.unparse(callee)} is compiled with jit"
    return [Proposal.of(patch, call, change, comment, cost(facts).times(0.5, 0.95))]


def _closure(patch: Patch, call: ast.Call, callee: ast.expr, fixed: list[str]) -> str:
    texts, parameters = [], []
    for key, value in arguments_of(call).items():
        if key not in fixed:
            parameters.append(patch.fresh(f"{last_name(value) or 'argument'}_"))
        texts.append(
            (f"{key}=" if not key.isdigit() else "") + (patch.source.code(value) if key in fixed else parameters[-1])
        )
    return f"lambda {', '.join(parameters)}: {patch.source.code(callee)}({', '.join(texts)})"


RULE = Rule(
    name="jit",
    summary="Compile a hot function that has no jit.",
    tradeoff="Compiling costs time once, and again for each new shape of the arguments.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
)
