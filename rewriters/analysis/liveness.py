"""Finds which values flow into a run of statements, and which flow out of it."""

import ast
from collections.abc import Sequence

from .program import position, walk
from .scopes import Scopes, Variable


class Liveness:
    def __init__(self, scopes: Scopes) -> None:
        self.scopes = scopes
        self.program = scopes.program
        self.uses = scopes.uses
        self._binders: dict[ast.Name, ast.stmt | None] = {}

    def stored_by(self, targets: Sequence[ast.AST]) -> set[Variable]:
        return {self.scopes.resolve(x.id, x) for x in walk(targets, ast.Name) if isinstance(x.ctx, ast.Store)}

    def surely_bound_by(self, statements: Sequence[ast.AST]) -> set[Variable]:
        """Return the variables that statements bind whichever branches they take, and even if no loop runs."""
        found: set[Variable] = set()
        for x in statements:
            if isinstance(x, ast.Assign):
                found |= self.stored_by(x.targets)
            elif isinstance(x, ast.AnnAssign) and x.value:
                found |= self.stored_by([x.target])
            elif isinstance(x, ast.If):
                found |= self.surely_bound_by(x.body) & self.surely_bound_by(x.orelse)
        return found

    def binder(self, use: ast.Name) -> ast.stmt | None:
        """Return the last statement of its function that has surely bound a name before this use."""
        if use not in self._binders:
            self._binders[use] = self._binder(use)
        return self._binders[use]

    def _binder(self, use: ast.Name) -> ast.stmt | None:
        variable = self.scopes.variable_of(use)
        for statement in (x for x in self.program.ancestors(use) if isinstance(x, ast.stmt)):
            block, outer = self.program.block_of(statement), self.program.parents[statement]
            for earlier in reversed(block[: block.index(statement)]):
                if variable in self.surely_bound_by([earlier]):
                    return earlier
            if isinstance(outer, ast.For) and block is outer.body and variable in self.stored_by([outer.target]):
                return outer
            if isinstance(outer, ast.FunctionDef | ast.ClassDef):
                break
        return None

    def inflow(self, code: Sequence[ast.AST]) -> list[ast.Name]:
        """Return the uses within some code that may see a value from before it."""
        inside = {node for tree in code for node in ast.walk(tree)}
        names = [x for x in walk(code, ast.Name) if self.scopes.is_use(x)]
        return [x for x in names if self.scopes.resolve(x.id, x).scope not in inside and self.binder(x) not in inside]

    def later_uses(self, variable: Variable, run: Sequence[ast.stmt]) -> list[ast.Name]:
        """Return the uses outside some statements that may see what those have bound."""
        program, first = self.program, position(run[0])

        def is_shielded(use: ast.Name) -> bool:
            binder = self.binder(use)
            if binder is None or position(binder) > position(run[-1]):
                return binder is not None and not program.contains(run[-1], binder)
            shared = [loop for loop in program.loops_around(run[0]) if program.contains(loop, use)]
            return position(use) < first and all(program.contains(loop, binder) for loop in shared)

        outside = [use for use in self.uses[variable] if not any(program.contains(x, use) for x in run)]
        return [use for use in outside if not is_shielded(use)]

    def outflow(self, run: Sequence[ast.stmt]) -> list[Variable]:
        """Return the variables that some statements bind and other code may then read."""
        stored = [x for x in self.stored_by(run) if not any(x.scope and self.program.contains(y, x.scope) for y in run)]
        return sorted((x for x in stored if self.later_uses(x, run)), key=lambda variable: variable.name)

    def is_bound_at(self, variable: Variable, site: ast.AST) -> bool:
        """Return whether a variable is bound under no condition other than those under which `site` runs."""

        def is_sure(branch: ast.AST) -> bool:
            is_guard = isinstance(branch, ast.If) and ast.unparse(branch.test) == "__name__ == '__main__'"
            return is_guard or self.program.contains(branch, site) or variable in self.surely_bound_by([branch])

        return any(
            all(is_sure(x) for x in self.program.ancestors(binding) if isinstance(x, ast.If | ast.Try))
            for binding in self.scopes.bindings.get(variable, [])
        )
