"""Follows a value back through names, arguments and results, and a call to the functions that it runs."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from .library_model import BACKEND_TRANSFORMS, COMPILED_LOOPS, is_solver, makes_circuit, wraps
from .program import COMPREHENSIONS, Function, Program, is_call_of, last_name, position, walk
from .scopes import Scopes


@dataclass(frozen=True)
class Target:
    """A function that a call runs, and what has been wrapped around it."""

    function: Function
    wrappers: tuple[ast.expr, ...]  # decorators and calls such as `jit(f)`, innermost first


def closure(start: Iterable[ast.AST], step: Callable[[ast.AST], Iterable[ast.AST]]) -> list[ast.AST]:
    """Return the nodes in `start` and all that repeated steps lead to, each once."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for node in found:
        new = [x for x in dict.fromkeys(step(node)) if x not in seen]
        seen.update(new)
        found += new
    return found


class Origins(Scopes):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.passed: dict[ast.AST, list[ast.expr]] = defaultdict(list)  # by parameter
        self._reached: dict[ast.AST, list[ast.AST]] = {}
        self._targets: dict[ast.AST, list[Target]] = {}
        self._steps: dict[ast.AST, list[ast.AST]] = {}
        direct = [(call, x) for call in walk(self.program.tree, ast.Call) for x in self.targets(call.func)]
        for call, target in direct:
            for parameter, value in self._given(call, target):
                self.passed[parameter].append(value)
        # With the arguments known, a parameter that is called has targets too.
        self._reached, self._targets, self._steps = {}, {}, {}

    def _given(self, call: ast.Call, target: Target) -> Iterator[tuple[ast.arg, ast.expr]]:
        function, signature = target.function, target.function.args
        calls = [*(x for x in target.wrappers if isinstance(x, ast.Call) and self._binds_arguments(x)), call]
        values = [value for x in calls for value in x.args[x is not call :]]
        is_method = isinstance(self.program.parents[function], ast.ClassDef)
        ordered = signature.posonlyargs + signature.args
        given = dict(zip(ordered[::-1], signature.defaults[::-1], strict=False))
        given |= {x: value for x, value in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if value}
        skipped = is_method and "staticmethod" not in map(last_name, target.wrappers)
        given |= zip(ordered[skipped:], values, strict=False)
        keywords = {keyword.arg: keyword.value for x in calls for keyword in x.keywords}
        given |= {x: keywords[x.arg] for x in ordered + signature.kwonlyargs if x.arg in keywords}
        if not any(isinstance(x, ast.Starred) for x in values) and None not in keywords:
            yield from given.items()

    def _binds_arguments(self, wrapper: ast.Call) -> bool:
        return is_call_of(wrapper, "partial") and not isinstance(self.program.parents[wrapper], ast.FunctionDef)

    def reaching(self, use: ast.AST) -> list[ast.AST]:
        """Return the bindings that a name or an attribute may have its value from."""
        if use not in self._reached:
            self._reached[use] = []  # for `node = node.parent`
            if isinstance(use, ast.Name | ast.Attribute) and (variable := self.variable_of(use)):
                found = sorted(self.bindings.get(variable, []), key=position)
                if isinstance(use, ast.Attribute):
                    self._reached[use] = self._rewrapped(self._of_class(use, found)) if found else []
                elif variable.scope is self.program.function_of(use):
                    self._reached[use] = self._in_order(use, found)
                else:
                    self._reached[use] = self._rewrapped(found)
        return self._reached[use]

    def _of_class(self, use: ast.Attribute, found: list[ast.AST]) -> list[ast.AST]:
        """Keep the bindings of an attribute that belong to the object's class, if that class is the user's."""
        if last_name(use.value) == "self":
            classes = [x for x in self.program.ancestors(use) if isinstance(x, ast.ClassDef)][:1]
        else:
            makers = [x.func for x in self.origins(use.value) if isinstance(x, ast.Call)]
            classes = [x for maker in makers for x in self.origins(maker) if isinstance(x, ast.ClassDef)]
        own = [x for x in found if any(self.program.contains(owner, x) for owner in classes)]
        return own or (found if any(owner.bases for owner in classes) else [])

    def _rewrapped(self, found: list[ast.AST]) -> list[ast.AST]:
        """Keep only the binding `f = jit(f)` if there is one, since other functions see only the new f."""
        is_defined = any(isinstance(x, ast.FunctionDef) for x in found)
        return [x for x in found if is_defined and any(map(wraps, self._assigned(x)))] or found

    def _in_order(self, use: ast.Name, found: list[ast.AST]) -> list[ast.AST]:
        program, earlier, later = self.program, list[ast.AST](), list[ast.AST]()
        last_sure: ast.AST = program.function_of(use)
        for binding in reversed(found):
            statement = program.statement_of(binding)
            is_here = statement is program.statement_of(use) and not isinstance(binding, ast.arg)
            if is_here or position(binding) > position(use):
                later.append(binding)
                continue
            earlier.append(binding)
            around = [statement] if isinstance(statement, ast.For) else program.block_of(statement)
            is_sure = not isinstance(statement, ast.AugAssign) and program.function_of(statement) is last_sure
            if is_sure and position(use) <= (around[-1].end_lineno or 0, around[-1].end_col_offset or 0):
                last_sure = binding
                break
        loops = [x for x in program.loops_around(use) if not program.contains(x, last_sure)]
        return earlier + [x for x in later if any(program.contains(loop, x) for loop in loops)]

    def _assigned(self, binding: ast.AST) -> list[ast.AST]:
        """Return the expressions whose value a binding takes over unchanged."""
        parent = self.program.parents[binding]
        if isinstance(binding, ast.arg):
            return [*self.passed.get(binding, [])]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and parent.value:
            return [parent.value]
        if isinstance(parent, ast.Tuple) and isinstance(assign := self.program.parents[parent], ast.Assign):
            wholes = self._results(assign.value) or [assign.value]
            rows = [getattr(x, "args" if is_call_of(x, "array_to_tensor") else "elts", []) for x in wholes]
            at = [x is binding for x in parent.elts].index(True)
            return [row[at] for row in rows if len(row) == len(parent.elts)]
        return []

    def returned_by(self, function: Function) -> list[ast.AST]:
        if isinstance(function, ast.Lambda):
            return [function.body]
        return [x.value for x in walk(function, ast.Return) if x.value and self.program.function_of(x) is function]

    def _results(self, call: ast.AST) -> list[ast.AST]:
        if not isinstance(call, ast.Call):
            return []
        if ".templates.blocks." in self.program.qualified(call.func):
            return [*call.args[:1]]
        # What a gradient returns is not what its function does.
        plain = [x for x in self.targets(call.func) if not any("grad" in ast.unparse(w) for w in x.wrappers)]
        return [result for target in plain for result in self.returned_by(target.function)]

    def _step(self, node: ast.AST) -> list[ast.AST]:
        if node not in self._steps:
            self._steps[node] = []
            if isinstance(node, ast.IfExp):
                self._steps[node] = [node.body, node.orelse]
            elif isinstance(getattr(node, "ctx", None), ast.Load):
                self._steps[node] = self.reaching(node)
            else:
                self._steps[node] = self._results(node) if isinstance(node, ast.Call) else self._taken(node)
        return self._steps[node]

    def _taken(self, node: ast.AST) -> list[ast.AST]:
        return self._assigned(node) if isinstance(node, ast.Name | ast.Attribute | ast.arg) else []

    def origins(self, node: ast.AST) -> list[ast.AST]:
        """Return where a value was made: expressions, definitions, and bindings that cannot be followed further."""
        return [x for x in closure([node], self._step) if not self._step(x)]

    def targets(self, callee: ast.AST) -> list[Target]:
        """Return the user's functions that calling an expression runs."""
        if callee not in self._targets:
            self._targets[callee] = []  # for a function that wraps itself
            if isinstance(callee, ast.Name | ast.Attribute | ast.Call | Function):
                self._targets[callee] = [target for x in self.origins(callee) for target in self._made_by(x)]
        return self._targets[callee]

    def _made_by(self, origin: ast.AST) -> list[Target]:
        if isinstance(origin, ast.ClassDef):
            return [Target(x, ()) for x in origin.body if isinstance(x, ast.FunctionDef) and x.name == "__init__"]
        if isinstance(origin, Function):
            return [Target(origin, tuple(getattr(origin, "decorator_list", [])[::-1]))]
        if not (isinstance(origin, ast.Call) and origin.args) or is_call_of(origin, *COMPILED_LOOPS):
            return []
        runs_it = is_solver(self.program, origin) or self.targets(origin.func)
        return [] if runs_it else [Target(x.function, (*x.wrappers, origin)) for x in self.targets(origin.args[0])]

    def layers(self, callee: ast.AST) -> list[ast.AST]:
        """Return the transforms that a call passes through, outermost first, and the functions under them."""
        return [layer for target in self.targets(callee) for layer in (*target.wrappers[::-1], target.function)]

    def is_backend(self, node: ast.AST) -> bool:
        """Return whether an expression is a back end of TensorCircuit, such as `K` or `tc.backend`."""

        def is_handle(origin: ast.AST) -> bool:
            name = self.program.qualified(origin)
            if isinstance(origin, ast.alias):
                name = self.program.imports.get(origin.asname or origin.name, "")
            is_named = name.endswith(".backend") and not name.startswith(("keras.", "tensorflow."))
            return is_named or is_call_of(origin, "set_backend", "get_backend")

        return any(map(is_handle, self.origins(node)))

    def backend_method(self, node: ast.AST) -> str:
        """Return `real` for `K.real`, and "" for anything that is no method of a back end."""
        return node.attr if isinstance(node, ast.Attribute) and self.is_backend(node.value) else ""

    def backend_transform(self, node: ast.AST) -> str:
        """Return `jit` for `K.jit`, `K.jit(f)`, `partial(K.jit, ...)` and `tf.function`, and so on."""
        if isinstance(node, ast.Call):
            node = node.args[0] if is_call_of(node, "partial") and node.args else node.func
        if self.program.qualified(node) == "tensorflow.function":
            return "jit"
        return name if (name := self.backend_method(node)) in BACKEND_TRANSFORMS else ""

    def is_circuit(self, node: ast.AST) -> bool:
        """Return whether the source shows that an expression may be a circuit."""
        return any(map(makes_circuit, self.origins(node)))

    def call_tree(self, trees: Iterable[ast.AST]) -> list[ast.AST]:
        """Return some code, and the functions that the source shows it to call or hand on."""

        def called_from(tree: ast.AST) -> Iterator[ast.AST]:
            mentioned = [x for call in walk(tree, ast.Call) for x in (call.func, *call.args)]
            return (target.function for x in mentioned for target in self.targets(x))

        return closure(trees, called_from)

    def calls_from(self, trees: Iterable[ast.AST]) -> list[ast.Call]:
        return list(dict.fromkeys(walk(self.call_tree(trees), ast.Call)))

    def ingredients(self, node: ast.AST, through_ranges: bool = True) -> list[ast.AST]:
        """Return the expressions and bindings that go into a value. An array's shape has none."""

        def step(x: ast.AST) -> Iterable[ast.AST]:
            if is_call_of(x, "len") or (isinstance(x, ast.Attribute) and x.attr == "shape"):
                return []
            if not isinstance(x, ast.arg) and not isinstance(getattr(x, "ctx", None), ast.Store):
                inner = () if isinstance(x, ast.stmt) else ast.iter_child_nodes(x)
                return [*self.reaching(x), *(y for y in inner if not isinstance(y, ast.expr_context))]
            if isinstance(x, ast.arg) or self._assigned(x):
                return self._assigned(x)
            holder = next(y for y in self.program.ancestors(x) if isinstance(y, ast.stmt | ast.comprehension))
            if isinstance(holder, ast.AugAssign):
                return [holder.value, *self.reaching(holder.target)]
            source = getattr(holder, "iter", None) or getattr(holder, "value", None)
            return [source] if source and (through_ranges or not is_call_of(source, "range")) else []

        return closure([node], step)

    def varies(self, node: ast.AST, loop: ast.AST, through_ranges: bool = True) -> bool:
        """Return whether a value depends on the variable of a loop, or on a counter that the loop advances."""
        heads = loop.generators if isinstance(loop, COMPREHENSIONS) else [loop]
        own: set[ast.AST] = {x for head in heads if hasattr(head, "target") for x in walk(head.target, ast.Name)}
        updates = [x for x in getattr(loop, "body", []) if isinstance(x, ast.AugAssign)]
        own.update(x.target for x in updates if isinstance(x.op, ast.Add | ast.Sub))
        return not own.isdisjoint(self.ingredients(node, through_ranges))
