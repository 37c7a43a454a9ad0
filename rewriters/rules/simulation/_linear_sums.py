"""Follows some terms through the sums that they go into, to where the sums are used."""

import ast
from collections.abc import Sequence

from ...analysis.dataflow import Dataflow
from ...analysis.program import is_call_of, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...source_text import Edit


class LinearFlow:
    """The sums that some terms go into. `exits` are the largest linear expressions, which are not summed further."""

    def __init__(self, dataflow: Dataflow, terms: Sequence[ast.expr]) -> None:
        self.dataflow = dataflow
        self.program = dataflow.program
        self.terms = terms
        self.function = self.program.function_of(terms[0])
        self.sums: set[Variable | None] = set()
        self.lists: set[Variable | None] = set()
        statements = walk(self.function, ast.stmt)
        while any([self._spread(statement) for statement in statements]):  # noqa: C419  (each must run)
            pass
        nodes = [node for node in walk(self.function, ast.expr) if self._is_linear(node) or self._is_list(node)]
        ends = [node for node in nodes if not self._is_passed_on(node)]
        self.exits = [self._without_real(node) for node in ends if self._is_linear(node)]
        self.escapes = [node for node in ends if not self._is_linear(node)]

    def _is_linear(self, node: ast.AST | None) -> bool:
        if isinstance(node, ast.Name):
            return isinstance(node.ctx, ast.Load) and self.dataflow.variable_of(node) in self.sums
        if isinstance(node, ast.BinOp):
            return self._combines(node.op, self._is_linear(node.left), self._is_linear(node.right))
        if isinstance(node, ast.UnaryOp):
            return isinstance(node.op, ast.USub) and self._is_linear(node.operand)
        if (inner := _real_of(node)) is not None:
            return self._is_linear(inner)
        return node in self.terms or self._is_list(_summed(node))

    @staticmethod
    def _combines(operator: ast.operator, left: bool, right: bool) -> bool:
        if isinstance(operator, ast.Add | ast.Sub):
            return left or right
        return left != right if isinstance(operator, ast.Mult) else isinstance(operator, ast.Div) and left and not right

    def _is_list(self, node: ast.AST | None) -> bool:
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            return self._is_linear(node.elt)
        if isinstance(node, ast.List | ast.Tuple):
            is_result = isinstance(self.program.parents[node], ast.Return)
            return isinstance(node, ast.List) and not is_result and any(map(self._is_linear, node.elts))
        return (
            isinstance(node, ast.Name)
            and isinstance(node.ctx, ast.Load)
            and self.dataflow.variable_of(node) in self.lists
        )

    def _receiver(self, statement: ast.AST) -> tuple[ast.expr, ast.expr] | None:
        """Return the name that a statement puts a value into, and that value."""
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            target, value = statement.targets[0], statement.value
        elif isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub):
            target, value = statement.target, statement.value
        elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            if not (isinstance(call.func, ast.Attribute) and call.func.attr == "append" and call.args):
                return None
            target, value = call.func.value, call.args[0]
        else:
            return None
        return (target, value) if isinstance(target, ast.Name) else None

    def _spread(self, statement: ast.stmt) -> bool:
        target, value = self._receiver(statement) or (statement, None)
        appended = isinstance(statement, ast.Expr) and self._is_linear(value)
        holders = self.lists if appended or self._is_list(value) else self.sums if self._is_linear(value) else None
        if holders is None or self.dataflow.variable_of(target) in holders:
            return False
        holders.add(self.dataflow.variable_of(target))
        return True

    def _is_passed_on(self, node: ast.expr) -> bool:
        parent = self.program.parents[node]
        if is_call_of(parent, "stack", "array") and self._is_linear(self.program.parents[parent]):
            return True
        is_part = node is getattr(parent, "elt", node)
        received = self._receiver(self.program.statement_of(node)) or ()
        return node in received or (is_part and (self._is_linear(parent) or self._is_list(parent)))

    def _without_real(self, node: ast.expr) -> ast.expr:
        inner = _real_of(node)
        return node if inner is None else self._without_real(inner)

    @property
    def _uses(self) -> list[ast.Name]:
        held = self.sums | self.lists
        return [name for name in walk(self.function, ast.Name) if self.dataflow.variable_of(name) in held]

    @property
    def region(self) -> list[ast.stmt]:
        """The run of statements within which the sums exist."""
        program, nodes = self.program, [*self.terms, *self._uses]
        lines = [{node, *program.ancestors(node)} for node in nodes]
        statement = program.statement_of(nodes[0])
        while any(map(set(program.block_of(statement)).isdisjoint, lines)):
            statement = program.statement_of(program.parents[statement])
        block, holders = program.block_of(statement), set().union(*lines)
        held = [index for index, x in enumerate(block) if x in holders]
        return block[held[0] : held[-1] + 1]

    @property
    def is_sum(self) -> bool:
        """Whether the terms are added up at all, rather than each used for itself."""
        region = self.region
        repeated = any(
            self.program.contains(x, loop)
            for node in self.exits
            for loop in self.program.loops_around(node)
            for x in region
        )
        return bool(self.exits) and not self.escapes and not repeated and not set(self.exits) & set(self.terms)

    def check(self) -> None:
        """Decline unless each variable holds nothing but a linear function of the terms."""
        program, uses = self.program, self._uses
        for variable in self.sums | self.lists:
            own = [name for name in uses if self.dataflow.variable_of(name) == variable]
            start = program.statement_of(own[0])
            is_set = isinstance(start, ast.Assign) and variable not in self.dataflow.read_by([start.value])
            elsewhere = any(program.function_of(name) is not self.function for name in own)
            if not is_set or elsewhere or getattr(variable, "scope", None) is not self.function:
                raise Declined(f"{own[0].id} holds more than the terms of this circuit")
            if any(isinstance(x := program.parents[name], ast.AugAssign) and not self._updates(x) for name in own):
                raise Declined(f"{own[0].id} is not linear in the terms")

    def _updates(self, statement: ast.AugAssign) -> bool:
        return self._combines(statement.op, True, self._is_linear(statement.value))

    def settle(self, patch: Patch, opening: str, closing: str) -> None:
        """Wrap the exits, and spell real parts and sums so that they work on collected terms."""
        source = patch.source

        def wrap(outer: ast.expr, inner: ast.expr, before: str, after: str) -> None:
            patch.edits.insert(0, Edit(source.start(outer), source.start(inner), before))
            patch.edits.append(Edit(source.stop(inner), source.stop(outer), after))

        for node in walk(self.function, ast.Call):
            within = any(self.program.contains(x, node) for x in self.exits)
            kept = not within and any(self.program.contains(node, x) for x in self.exits)
            if self._is_linear(node) and not kept and node not in self.terms:
                if (inner := _real_of(node)) is not None:
                    bare = isinstance(inner, ast.Name | ast.Call)
                    wrap(node, inner, "(" if not bare else "", (")" if not bare else "") + ".real")
                elif (inner := _summed(node)) is not None and not isinstance(node.func, ast.Name):
                    wrap(node, inner, "sum(", ")")
        for value in self.exits:
            wrap(value, value, opening, closing)


def _real_of(node: ast.AST | None) -> ast.expr | None:
    if isinstance(node, ast.Call) and is_call_of(node, "real") and len(node.args) == 1:
        return node.args[0]
    return node.value if isinstance(node, ast.Attribute) and node.attr == "real" else None


def _summed(node: ast.AST | None) -> ast.expr | None:
    """Return `x` for `sum(x)` and `K.sum(K.stack(x))`."""
    if not (isinstance(node, ast.Call) and is_call_of(node, "sum") and len(node.args) == 1 and not node.keywords):
        return None
    (items,) = node.args
    stacked = isinstance(items, ast.Call) and is_call_of(items, "stack", "array") and len(items.args) == 1
    return items.args[0] if isinstance(items, ast.Call) and stacked and not isinstance(node.func, ast.Name) else items
