"""Inserts the harness's hooks into a syntax tree. Line numbers stay those of the source."""

import ast
import copy
from collections.abc import Callable
from typing import Any

from .bindings import calls_behind_seeds, integer_literals, seeds_of
from .capture.notebook_cells import is_notebook, last_statements
from .protocol import WIDER_DTYPES, Site, TrialPlan
from .source_spans import LoopShape, loops_in, site_of

HOOKS = "_tc_optimize_hooks"  # a name in builtins

_WIDER_IN_TORCH = {"float": "double", "cfloat": "cdouble"}


def _hook(name: str, *arguments: ast.expr | int | str, at: ast.AST) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    nodes = [ast.Constant(value) if isinstance(value, int | str) else value for value in arguments]
    return ast.copy_location(ast.Call(function, nodes, []), at)


def _ended(last: ast.stmt) -> list[ast.stmt]:
    """Follow the last statement of a notebook's cell with a hook that displays its value, as Jupyter does."""
    kept, shown = ([], [last.value]) if isinstance(last, ast.Expr) else ([last], [])
    return [*kept, ast.copy_location(ast.Expr(_hook("end_cell", *shown, at=last)), last)]


def shortened_arguments(plan: TrialPlan) -> list[str]:
    """Return the script's command line, with the numbers of iterations that the plan lowers."""
    words = (word.rpartition("=") for word in plan.args)
    return [f"{flag}{sign}{plan.new_literals.get(f'argv={value}', value)}" for flag, sign, value in words]


class Instrumenter(ast.NodeTransformer):
    """Adds the hooks to one file. A timed trial gets them only in its capped loops and its assertions."""

    def __init__(
        self,
        file: str,
        plan: TrialPlan,
        register_loop: Callable[[LoopShape], int],
        register_call: Callable[[Site, str], int],
    ) -> None:
        self.file = file
        self.plan = plan
        self.register_loop = register_loop
        self.register_call = register_call
        self.loops: dict[Site, int] = {}
        self.behind_seeds: set[ast.Call] = set()
        self.mentions_single_precision = False

    def instrument(self, tree: ast.Module) -> ast.Module:
        capped = {cap.site for cap in self.plan.caps}
        for shape in loops_in(self.file, copy.deepcopy(tree)):
            if self.plan.observe or shape.site in capped:
                self.loops[shape.site] = self.register_loop(shape)
        if self.plan.observe:
            self.behind_seeds = calls_behind_seeds(tree)
        for literal, label in integer_literals(tree).items() if self.plan.new_literals else ():
            literal.value = self.plan.new_literals.get(label, literal.value)
        ends = last_statements(tree) if self.plan.observe and is_notebook(self.file) else []
        body = list(tree.body)
        result: ast.Module = self.visit(tree)
        result.body = [
            new for old, x in zip(body, result.body, strict=True) for new in (_ended(x) if old in ends else [x])
        ]
        return ast.fix_missing_locations(result)

    def _loop_at(self, head: ast.expr) -> int | None:
        return self.loops.get(site_of(self.file, head))

    def _watch_iterable(self, node: Any) -> Any:
        index = self._loop_at(node.iter)
        self.generic_visit(node)
        if index is not None:
            node.iter = _hook("iterate", index, node.iter, at=node.iter)
        return node

    visit_For = visit_comprehension = _watch_iterable

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        clause, *others = node.generators
        index = self._loop_at(clause.iter)
        self.generic_visit(node)
        return node if index is None or others or clause.ifs else _hook("padded", index, node, at=node)

    def visit_While(self, node: ast.While) -> ast.stmt:
        index = self._loop_at(node.test)
        self.generic_visit(node)
        if index is None:
            return node
        again = f"_tc_optimize_again_{index}"
        node.test = ast.copy_location(ast.Call(ast.Name(again, ast.Load()), [node.test], []), node.test)
        item = ast.withitem(_hook("repeat", index, at=node.test), ast.Name(again, ast.Store()))
        return ast.copy_location(ast.With([item], [node]), node)

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        self.generic_visit(node)
        node.test = _hook("asserted", node.test, at=node.test)
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        loop = self._loop_at(node.func)
        if not self.plan.observe:
            self.generic_visit(node)
            if loop is not None:
                node.func = _hook("looping", loop, node.func, at=node.func)
            return node
        label, seeds = ast.unparse(node.func), seeds_of(node)
        index = self.register_call(site_of(self.file, node), label)
        seed_positions = [at for at, argument in enumerate(node.args) if argument in seeds]
        seed_keywords = [keyword for keyword in node.keywords if keyword.value in seeds]
        self.generic_visit(node)
        for at in seed_positions:
            node.args[at] = _hook("note_seed", node.args[at], at=node)
        for keyword in seed_keywords:
            keyword.value = _hook("note_seed", keyword.value, at=node)
        if node in self.behind_seeds:
            node.func = _hook("for_seed", node.func, label.rpartition(".")[2], at=node.func)
        if loop is None:
            node.func = _hook("callee", index, node.func, at=node.func)
        else:
            node.func = _hook("looping", loop, node.func, index, at=node.func)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.FormattedValue:
        self.generic_visit(node)
        if self.plan.observe and node.format_spec and node.conversion == -1:
            node.value = _hook("formatted", node.value, node.format_spec, at=node)
            node.format_spec = None
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if self.plan.observe and isinstance(node.op, ast.Mod):
            return _hook("modulo", node.left, node.right, at=node)
        return node

    def _widened(self, name: str) -> str:
        self.mentions_single_precision |= name in WIDER_DTYPES
        return WIDER_DTYPES.get(name, name) if self.plan.double else name

    def visit_Attribute(self, node: ast.Attribute) -> ast.Attribute:
        self.generic_visit(node)
        node.attr = self._widened(_WIDER_IN_TORCH.get(node.attr, node.attr) if self.plan.double else node.attr)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        if isinstance(node.value, str):
            node.value = self._widened(node.value)
        return node

    def visit_alias(self, node: ast.alias) -> ast.alias:
        if node.name in WIDER_DTYPES:
            node.name, node.asname = self._widened(node.name), node.asname or node.name
        return node
