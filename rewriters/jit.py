"""A function that builds its circuit in Python on each call is compiled once instead.

The jit goes around the outermost call that is free of side effects, so around the gradient and not
inside it. It is built where nothing that the function reads changes any more. A function that runs
once is left alone, since compiling it would cost more than running it.
"""

import ast

from ..probes.harness.records import CallFacts
from ..probes.harness.values import MOST_DISTINCT
from .effects import side_effect
from .evidence import Evidence, cost
from .patch import Declined, Patch
from .placement import home
from .program import Program, arguments_of, has_plain_arguments, is_solver, last_name, position, walk
from .rule import Proposal, Rule
from .variables import variables_in

# An argument is static only if each of its values serves this many calls.
CALLS_PER_STATIC_VALUE = 4


def find(program: Program) -> list[ast.Call]:
    """Calls of the user's functions, and of transforms of them, that may lead to a circuit."""
    variables = variables_in(program)

    def builds_circuit(call: ast.Call) -> bool:
        callee = [call.func, *call.args[:1]] if is_solver(program, call) else [call.func]
        reached = variables.reach(callee)[len(callee) :]
        return any(last_name(inner.func).endswith("Circuit") for inner in walk(reached, ast.Call))

    return [call for call in program.own(ast.Call) if has_plain_arguments(call) and builds_circuit(call)]


def _roles(facts: CallFacts) -> tuple[list[str], list[str]]:
    """The arguments that are static, and those that cannot be hashed and are built in."""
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
    """`loss` for `self.loss`, and `value_and_grad_loss` for `jax.value_and_grad(loss)`."""
    if isinstance(callee, ast.Call):
        return "_".join(filter(None, [last_name(callee.func), *map(_name_for, callee.args[:1])]))
    return last_name(callee)


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, variables, facts = evidence.program, evidence.variables, evidence.call(call)
    if facts is None or facts.jitted or facts.direct_calls < 2 or not facts.numeric_result or not facts.eager_gates:
        return []
    solver = is_solver(program, call)
    callee = call.args[0] if solver else call.func
    if effect := side_effect(variables, [callee]):
        raise Declined(effect)
    static, fixed = _roles(facts)
    if fixed and solver:
        raise Declined("the solver passes an argument that is neither an array nor a constant")
    arguments = arguments_of(call)
    place = home(variables, [callee, *(arguments[key] for key in fixed)], call)
    if place is None:
        raise Declined("the function reads a variable that changes between its calls")

    patch = Patch(program, min(place, call, key=position))
    name, function = patch.fresh(f"{_name_for(callee) or 'function'}_jit"), program.source.code(callee)
    passed = [key for key in facts.arguments if key not in fixed]
    # JAX keeps its traces by function, so a jit that is built again needs a new function.
    if fixed or program.loops_around(place) or program.function_of(place) is not program.tree:
        function = _closure(patch, call, callee, fixed) if fixed else f"{patch.module('functools')}.partial({function})"
    positions = [passed.index(key) for key in static if key.isdigit() or fixed]
    keywords = [key for key in static if not key.isdigit() and not fixed]
    options = f", static_argnums={positions}" * bool(positions) + f", static_argnames={keywords}" * bool(keywords)
    comment = f"# {name} is compiled once, instead of building its circuit on each call."
    patch.insert_before(place, f"{comment}\n{name} = {patch.module('jax')}.jit({function}{options})")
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
        texts.append(f"{key}=" * (not key.isdigit()) + (patch.source.code(value) if key in fixed else parameters[-1]))
    return f"lambda {', '.join(parameters)}: {patch.source.code(callee)}({', '.join(texts)})"


RULE = Rule(
    name="jit",
    summary="Compile a hot function that has no jit.",
    tradeoff="Compiling costs time once, and again for each new shape of the arguments.",
    find=find,
    rewrite=rewrite,
)
