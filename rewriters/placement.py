"""Finds where a jitted function can be built, once, without freezing a value that later changes."""

import ast
from collections.abc import Iterator, Sequence

from .program import is_solver, position
from .variables import Variable, Variables, wraps

Block = list[ast.stmt]


def _users(variables: Variables, block: Block, site: ast.AST) -> Block:
    """From the first to the last statement of a block that may run `site`."""
    program = variables.program
    running = [
        index
        for index, statement in enumerate(block)
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef)
        and not (isinstance(statement, ast.Assign) and wraps(statement.value))
        and any(program.contains(tree, site) for tree in variables.reach([statement]))
    ]
    return block[running[0] : running[-1] + 1] if running else []


def _regions(variables: Variables, block: Block, site: ast.AST) -> Iterator[Block]:
    """Ever narrower stretches of code within which lies every run of `site`."""
    while region := _users(variables, block, site):
        (statement, *others) = region
        inner = [x for field in ("body", "orelse") if (x := getattr(statement, field, None))]
        inner = [x for x in inner if _users(variables, x, site)]
        if others or len(inner) != 1 or isinstance(statement, ast.For | ast.While):
            yield region
        if others or len(inner) != 1:
            return
        block = inner[0]


def _is_visible(variables: Variables, reads: Sequence[Variable], at: ast.stmt) -> bool:
    return all(x.scope is None or variables.resolve(x.name, at) == x for x in reads)


def home(
    variables: Variables, code: Sequence[ast.AST], site: ast.AST, passed: frozenset[Variable] = frozenset()
) -> ast.stmt | None:
    """The statement before which to build a jit of `code`, for use at `site`.

    It is the outermost one from which on nothing changes that the code captures; the variables
    `passed` become arguments. There is none if the jit would be built anew for each use.
    """
    program = variables.program
    reads = [variable for variable in variables.read_by(code) if variable not in passed]
    indirect = variables.captured_by(variables.reach(code)[len(code) :])
    captured = indirect.union(reads)
    functions = [outer for outer in program.ancestors(site) if isinstance(outer, ast.FunctionDef)]
    loops = program.loops_around(site)
    scopes: list[ast.Module | ast.FunctionDef] = [program.tree, *reversed(functions)]
    for scope in scopes:
        for region in _regions(variables, scope.body, site):
            repeats = any(program.contains(statement, loop) for statement in region for loop in loops)
            repeats |= program.function_of(site) is not scope or is_solver(program, site)
            fresh = not captured & variables.changed_by(region)
            if (
                repeats
                and fresh
                and _is_visible(variables, reads, region[0])
                and program.source.stands_alone(region[0])
                and program.in_same_file(place := _earliest(variables, region[0], reads, site), site)
            ):
                return place
    return None


def _earliest(variables: Variables, statement: ast.stmt, reads: Sequence[Variable], site: ast.AST) -> ast.stmt:
    """A function that uses the new name gets it defined above itself, so that importing it still works."""
    program = variables.program
    user = program.top_statement_of(site)
    if program.function_of(statement) is not program.tree or not isinstance(user, ast.FunctionDef | ast.ClassDef):
        return statement
    needed = [binding for x in reads if x.scope is program.tree for binding in variables.bindings.get(x, [])]
    if all(position(binding) < position(user) for binding in needed):
        return user
    own = [x for x in program.tree.body if program.in_same_file(x, site)]
    later = (x for x in own if all(position(binding) < position(x) for binding in needed))
    return statement if statement in own else next(later, statement)
