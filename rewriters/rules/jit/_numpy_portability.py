"""Checks whether code that ran on JAX, perhaps under jit, gives the same results on NumPy."""

import ast
import re
from collections.abc import Sequence

from ...analysis.dataflow import Dataflow
from ...analysis.effects import draws, may_change, side_effect
from ...analysis.jit_placement import uses_in_script
from ...analysis.library_model import is_jit
from ...analysis.program import last_name, walk
from ...analysis.scopes import Variable

# Transformations, and what only JAX's arrays have.
_NEEDS_JAX = re.compile(
    r"\w*grad|vvag|[pv]map|\w+_vmap|jac\w+|hessian|[jv][vj]p|scan|cond|switch|\w+_loop|checkpoint|remat|optimizer|stateful_\w+|"
    r"\w*random_s\w+|"
    r"\w+_interface|ode\w+|timeevol|experimental|at|block_until_ready|devices?|sharding|lower|lax"
)
# Sparse matrices have other methods on each back end.
_SPARSE = re.compile(r"\w*(sparse|COO|CSR|MVP)\w*|heisenberg_hamiltonian|(operator|adjoint|mpo)_expectation")
_BACKENDS_DRAWS = re.compile("implicit|random_state|measure|sampl|kraus|damping|depolarizing")
_VIEWS = ("reshape", "ravel", "transpose", "real", "imag", "asarray", "convert_to_tensor", "cast", "numpy")


def _is_shared(dataflow: Dataflow, change: ast.AugAssign) -> bool:
    """Return whether `x += y`, which makes a new array on JAX, may change one with a second name on NumPy."""
    program, variable = dataflow.program, dataflow.variable_of(change.target)
    if isinstance(change.target, ast.Subscript) or variable is None:  # so it was no array of JAX's
        return False
    for binding in dataflow.bindings[variable]:
        parent = program.parents[binding]
        value = parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None
        is_new = isinstance(value, ast.Constant | ast.BinOp | ast.UnaryOp | ast.List)
        is_new |= isinstance(value, ast.Call) and last_name(value.func) not in {*_VIEWS, *program.functions}
        if not (is_new or isinstance(parent, ast.AugAssign)):
            return True
    if isinstance(change.value, ast.Constant) and isinstance(change.value.value, int):
        values = [getattr(program.parents[binding], "value", None) for binding in dataflow.bindings[variable]]
        if all(isinstance(value, ast.Constant) for value in values):  # a counter
            return False
    loops = program.loops_around(change)
    for use in walk(variable.scope or program.tree, ast.expr):
        is_read = isinstance(use, ast.Name | ast.Attribute) and isinstance(use.ctx, ast.Load)
        is_earlier = use.lineno < change.lineno or any(program.contains(loop, use) for loop in loops)
        is_operand = isinstance(program.parents[use], ast.BinOp | ast.Compare | ast.FormattedValue)
        if is_read and is_earlier and not is_operand and dataflow.variable_of(use) == variable:
            restarted = [x for x in dataflow.bindings[variable] if isinstance(program.parents[x], ast.Assign)]
            # A sum that starts anew on each iteration, and is read when it is complete.
            common = [loop for loop in loops if program.contains(loop, use)]
            if use.lineno < change.lineno or not any(program.contains(common[0], x) for x in restarted):
                return True
    return False


def numpy_fault(dataflow: Dataflow, trees: Sequence[ast.AST], jits: Sequence[ast.AST] = ()) -> str:
    """Return why some code must stay on JAX, or "" if it need not. `jits` are those that will be removed."""
    program, reached = dataflow.program, dataflow.reach(trees)
    for node in walk(reached, ast.expr):
        name = last_name(node)
        is_own = isinstance(node, ast.Name) and name not in program.imports
        is_left = is_jit(program, node) and not any(program.contains(jit, node) for jit in jits)
        if is_left or (not is_own and (_NEEDS_JAX.fullmatch(name) or _SPARSE.fullmatch(name))):
            return f"line {node.lineno} uses {name or 'jit'}, which needs JAX"
        if isinstance(node, ast.Call) and draws(dataflow, node) and _BACKENDS_DRAWS.search(last_name(node.func)):
            return f"line {node.lineno} would draw other random numbers on NumPy"
    shared = (change for change in walk(reached, ast.AugAssign) if _is_shared(dataflow, change))
    return next((f"line {change.lineno} would change an array in place on NumPy" for change in shared), "")


def _is_constant(dataflow: Dataflow, variable: Variable, jit: ast.AST) -> bool:
    program = dataflow.program
    # Not the binding of `f = jit(f)` itself.
    bindings = [x for x in dataflow.bindings.get(variable, []) if program.parents[x] is not program.parents[jit]]
    if len(bindings) > 1 or dataflow.is_mutated(variable):
        return False
    is_shared = any(variable.name in dataflow.shared[program.function_of(x)] for x in bindings)
    return not is_shared and all(program.contains(loop, jit) for x in bindings for loop in program.loops_around(x))


def unjitting_fault(dataflow: Dataflow, jit: ast.AST, function: ast.AST) -> str:
    """Return what a function would do differently if it ran on each call and not only when traced, or ""."""
    if effect := side_effect(dataflow, [function]):
        return effect.replace(", and would do so only once", ", which under jit happens only once")
    if changed := dataflow.changed_by_calling(function):
        return f"the function changes {min(x.name for x in changed)}, which under jit happens only once"
    moving = [x.name for x in dataflow.captured_by([function]) if not _is_constant(dataflow, x, jit)]
    moving += [x.name for x in may_change(dataflow, uses_in_script(dataflow, function), [function])]
    return f"the jit keeps the first value of {min(moving)}, which may change" if moving else ""
