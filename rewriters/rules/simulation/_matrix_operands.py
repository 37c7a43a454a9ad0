"""Follows the factor of a matrix product back through multiples and sums, to the matrices that it is made of."""

import ast

from ...analysis.dataflow import Dataflow
from ...analysis.program import last_name, position, walk
from ._dense_matrices import Reference, derives_from_matrices

_LINEAR = ast.Add | ast.Sub | ast.Mult | ast.Div


class MatrixFlow:
    """The operands of some products. `leaves` may be matrices; `spills` are other uses, which need them dense."""

    def __init__(self, dataflow: Dataflow, factors: list[ast.expr], sizes: dict[str, int]) -> None:
        self.dataflow, self.program, self.sizes = dataflow, dataflow.program, sizes
        self.factors = factors
        self.leaves: list[ast.expr] = []
        self.inside: set[ast.AST] = set()
        self.uses: list[ast.expr] = []
        self.updates: list[ast.AugAssign] = []  # of temporaries
        for factor in factors:
            self._follow(factor)
        self.leaves.sort(key=position)
        self.spills = [use for use in self.uses if use not in self.inside]

    def _follow(self, node: ast.expr) -> None:
        if node in self.inside:
            return
        self.inside.add(node)
        parts = self._parts(node)
        if parts is None and isinstance(node, Reference) and self._may_be_matrix(node):
            self.leaves.append(node)
        for part in parts or []:
            self._follow(part)

    def _may_be_matrix(self, node: ast.expr) -> bool:
        variable = self.dataflow.variable_of(node)
        if variable is not None and variable.name in self.sizes:
            return self.sizes[variable.name] > 2
        return variable is not None and derives_from_matrices(self.dataflow, node)

    def _parts(self, node: ast.expr) -> list[ast.expr] | None:
        if isinstance(node, ast.BinOp) and isinstance(node.op, _LINEAR):
            return [node.left] if isinstance(node.op, ast.Div) else [node.left, node.right]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return [node.operand]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id == "sum" and isinstance(items := (*node.args, None)[0], ast.GeneratorExp | ast.ListComp):
                return [items.elt]
            return self._returned(node.func)
        return self._assigned(node) if isinstance(node, ast.Name) else None

    def _assigned(self, name: ast.Name) -> list[ast.expr] | None:
        """Return what goes into a temporary that is made anew for each product and used for nothing else."""
        program, variable = self.program, self.dataflow.resolve(name.id, name)
        statements = [program.parents[x] for x in self.dataflow.bindings.get(variable, [])]
        loop = (*program.loops_around(name), program.function_of(name))[0]
        is_fresh = loop is not program.tree and all(program.contains(loop, x) for x in statements)
        sets = [x for x in statements if isinstance(x, ast.Assign) and len(x.targets) == 1]
        updates = [x for x in statements if isinstance(x, ast.AugAssign) and isinstance(x.op, _LINEAR)]
        if not (sets and is_fresh and len(sets) + len(updates) == len(statements)):
            return None
        # After `h = base`, an update in place is meant for the base too.
        is_shared = updates and any(isinstance(x.value, Reference) for x in sets)
        if is_shared or not all(self._leads_to_product(x, statements) for x in self.dataflow.reads(variable)):
            return None
        values = [x.value for x in sets] + [x.value for x in updates]
        if not any(map(self._holds_matrix, values)):
            return []
        self.updates += [x for x in updates if x not in self.updates]
        return values

    def _leads_to_product(self, node: ast.AST, statements: list[ast.AST]) -> bool:
        parent = self.program.parents[node]
        if node in self.inside or node in self.factors or parent in statements:
            return True
        return isinstance(getattr(parent, "op", None), _LINEAR | ast.USub) and self._leads_to_product(
            parent, statements
        )

    def _returned(self, name: ast.Name) -> list[ast.expr] | None:
        """Return the results of a plain function that is only ever called."""
        variable = self.dataflow.resolve(name.id, name)
        function, *others = self.dataflow.bindings.get(variable, [name])
        calls = {self.program.parents[x]: x for x in self.dataflow.reads(variable)}
        if others or not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return None
        if not all(isinstance(call, ast.Call) and call.func is use for call, use in calls.items()):
            return None
        returns = [x.value for x in walk(function, ast.Return) if x.value and self.program.function_of(x) is function]
        if not any(map(self._holds_matrix, returns)):
            return None
        self.uses += [call for call in calls if isinstance(call, ast.Call) and call not in self.uses]
        return returns

    def _holds_matrix(self, node: ast.expr) -> bool:
        return derives_from_matrices(self.dataflow, node) or any(self.sizes.get(last_name(x)) for x in ast.walk(node))
