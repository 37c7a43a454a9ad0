"""Finds where a jitted function can be built, once, without freezing a value that later changes."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from .dataflow import Dataflow
from .library_model import is_solver, wraps
from .program import position, walk
from .scopes import Variable

Block = list[ast.stmt]


@dataclass(frozen=True)
class Home:
    place: ast.stmt  # before which the jit is built
    lifetime: Block  # the statements from its first to its last use


def _only_wraps(dataflow: Dataflow, value: ast.expr) -> bool:
    """Return whether an expression makes a function, and is no call of one that the user has named `grad`."""
    return wraps(value) and not (isinstance(value, ast.Call) and dataflow.aliases.called_by(value))


def _users(dataflow: Dataflow, block: Block, site: ast.AST) -> Block:
    """Return the statements of a block from the first to the last one that may run `site`."""
    program = dataflow.program
    running = [
        index
        for index, statement in enumerate(block)
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef)
        and not (isinstance(statement, ast.Assign) and _only_wraps(dataflow, statement.value))
        and any(program.contains(tree, site) for tree in dataflow.reach([statement]))
    ]
    return block[running[0] : running[-1] + 1] if running else []


def _regions(dataflow: Dataflow, block: Block, site: ast.AST) -> Iterator[Block]:
    """Yield ever narrower runs of statements that each contain every execution of `site`."""
    while region := _users(dataflow, block, site):
        (statement, *others) = region
        inner = [x for field in ("body", "orelse") if (x := getattr(statement, field, None))]
        inner = [x for x in inner if _users(dataflow, x, site)]
        if others or len(inner) != 1 or isinstance(statement, ast.For | ast.While):
            yield region
        if others or len(inner) != 1:
            return
        block = inner[0]


def _is_visible(dataflow: Dataflow, reads: Sequence[Variable], at: ast.stmt) -> bool:
    return all(x.scope is None or dataflow.resolve(x.name, at) == x for x in reads)


def uses_in_script(dataflow: Dataflow, site: ast.AST) -> Block:
    """Return the narrowest run of statements outside all loops and functions that holds every execution of `site`."""
    program = dataflow.program
    regions = [x for x in _regions(dataflow, program.tree.body, site) if not program.loops_around(x[0])]
    return regions[-1] if regions else []


def home(
    dataflow: Dataflow,
    code: Sequence[ast.AST],
    site: ast.AST,
    passed: Collection[Variable] = (),
    compared: Collection[Variable] = (),
) -> Home | None:
    """Return where to build a jit of `code` for use at `site`, or None if it would be built anew for each use.

    That is the outermost place from which on nothing that the code captures is changed by name. The variables
    `passed` become arguments, and those that are `compared` on each call may change.
    """
    program = dataflow.program
    reads = [variable for variable in dataflow.read_by(code) if variable not in passed]
    captured = dataflow.captured_by(dataflow.reach(code)[len(code) :]).union(reads).difference(compared)
    functions = [outer for outer in program.ancestors(site) if isinstance(outer, ast.FunctionDef)]
    loops = program.loops_around(site)
    scopes: list[ast.Module | ast.FunctionDef] = [program.tree, *reversed(functions)]
    for scope in scopes:
        for region in _regions(dataflow, scope.body, site):
            is_nested = program.function_of(site) is not scope
            repeats = any(program.contains(statement, loop) for statement in region for loop in loops)
            # A function that is returned goes on using the jit after the one that built it has ended.
            is_returned = is_nested and any(_is_returned(dataflow, x, site) for x in walk(region, ast.Return))
            lifetime = region + uses_in_script(dataflow, site) if is_returned else region
            changed = {x for x in captured & dataflow.changed_by(lifetime) if not is_returned or x.scope is not scope}
            if (
                (repeats or is_nested or is_solver(program, site))
                and not (changed or captured & dataflow.changed_by(region))
                and _is_visible(dataflow, reads, region[0])
                and program.source.stands_alone(region[0])
                and program.in_same_file(place := _earliest(dataflow, region[0], reads, site), site)
            ):
                return Home(place, lifetime)
    return None


def _is_returned(dataflow: Dataflow, statement: ast.Return, site: ast.AST) -> bool:
    functions = dataflow.aliases.code_in(statement.value) if statement.value else []
    return any(dataflow.program.contains(tree, site) for tree in dataflow.reach(functions))


def _earliest(dataflow: Dataflow, statement: ast.stmt, reads: Sequence[Variable], site: ast.AST) -> ast.stmt:
    """Move the place above the function that uses the new name, so that importing that function still works."""
    program = dataflow.program
    user = program.top_statement_of(site)
    if program.function_of(statement) is not program.tree or not isinstance(user, ast.FunctionDef | ast.ClassDef):
        return statement
    needed = [binding for x in reads if x.scope is program.tree for binding in dataflow.bindings.get(x, [])]
    if all(position(binding) < position(user) for binding in needed):
        return user
    own = [x for x in program.tree.body if program.in_same_file(x, site)]
    later = (x for x in own if all(position(binding) < position(x) for binding in needed))
    return statement if statement in own else next(later, statement)
