"""What code does beside computing its result, which tracing would do once instead of each time."""

import ast
from collections.abc import Iterable

from .program import Program, last_name, walk
from .variables import Variables

_DRAWS = frozenset(
    "implicit_randn implicit_randu implicit_randc set_random_state normal uniform random integers randint "
    "rand randn choice shuffle permutation standard_normal binomial multinomial".split()
)
# These draw from the global key unless they are handed their random numbers.
MAY_DRAW = frozenset(
    "sample measure measure_jit perfect_sampling cond_measure cond_measurement unitary_kraus general_kraus "
    "depolarizing amplitudedamping phasedamping sample_expectation_ps".split()
)
_OUTPUT = frozenset("print open write input savefig save savetxt info warning debug set_description".split())
_TO_HOST = frozenset("float int complex bool item tolist numpy".split())


def draws(program: Program, call: ast.Call) -> bool:
    name = last_name(call.func)
    if name in program.functions:  # the user's own, whose body tells
        return False
    if name in MAY_DRAW:
        return not any(keyword.arg in ("status", "random_generator", "g") for keyword in call.keywords)
    return name in _DRAWS and not program.qualified(call.func).startswith("jax.")


def side_effect(variables: Variables, trees: Iterable[ast.AST]) -> str:
    """The first one in some code or in what it calls, in words; empty if there is none."""
    program, given = variables.program, list(trees)
    reached = variables.reach(given)
    for call in walk(reached, ast.Call):
        if draws(program, call):
            return f"line {call.lineno} draws random numbers, and would draw them only once"
        name = last_name(call.func)
        if name in _OUTPUT or name == "next" or program.qualified(call.func).startswith("time."):
            return f"line {call.lineno} calls {name}, and would call it only once"
    for tree in reached:
        if tree not in given and (changed := variables.changed_by_calling(tree)):
            name = getattr(tree, "name", "a function")
            return f"{name} changes {min(x.name for x in changed)}, and would do so only once"
    return ""


def leaves_jax(program: Program, call: ast.Call) -> bool:
    """Whether a call needs the value of its argument, which a tracer does not have."""
    return last_name(call.func) in _TO_HOST or program.qualified(call.func).startswith(("numpy.", "math.", "scipy."))


def jumps(trees: Iterable[ast.AST]) -> bool:
    kinds = ast.Break | ast.Continue | ast.Return | ast.Yield | ast.YieldFrom
    return any(isinstance(node, kinds) for tree in trees for node in ast.walk(tree))
