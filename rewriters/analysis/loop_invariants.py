"""Finds the costly code that a loop or a function repeats with the same values.

That the values stay the same is only expected here; the rewritten script compares them as it runs.
"""

import ast
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .cache_inputs import is_only_measured, stays_measured
from .dataflow import dataflow_of
from .effects import is_pure, jumps
from .jit_sites import static_parameters
from .library_model import BATCHING, wraps
from .program import COMPREHENSIONS, Program, arguments_of, has_plain_arguments, is_call_of, last_name, walk
from .scopes import Variable

# Calls that build or factorize an operator, simulate a circuit, or fill a tensor with random numbers.
_COSTLY = re.compile(
    r"kron|expm|eigh?|eigsh|eigvalsh?|svd|qr|inv|sqrtm|matrix_power|\w*Circuit|state|wavefunction|matrix"
    r"|PauliString\w+|\w*hamiltonian\w*|uniform|normal|random"
)
_MOVABLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.For, ast.If, ast.Pass)
_VALUES = (ast.Call, ast.BinOp, ast.ListComp, ast.DictComp)

Varying = frozenset[Variable]


def _is_costly(node: ast.AST) -> bool:
    if isinstance(node, ast.For):  # that fills an array entry by entry
        return any(isinstance(x.ctx, ast.Store) for x in walk(node, ast.Subscript))
    callees = (
        node.args[:1] if isinstance(node, ast.Call) and is_call_of(node, "reduce") else [getattr(node, "func", node)]
    )
    return isinstance(node, ast.Call) and any(_COSTLY.fullmatch(last_name(x)) for x in callees)


@dataclass(frozen=True)
class Invariant:
    code: Sequence[ast.stmt] | Sequence[ast.expr]  # statements in a row, or one expression
    repeater: ast.AST  # the loop or the function
    outputs: list[str]  # of statements
    is_cyclic: bool  # its inputs go through the same few values again and again
    has_circuit: bool


class Invariants:
    def __init__(self, program: Program, given: Varying = frozenset()) -> None:
        """The parameters that are `given` count as constant."""
        self.program, self.given = program, given
        self.dataflow = dataflow_of(program)
        self.liveness = self.dataflow.liveness
        self._at_start: dict[ast.AST, Varying | None] = {}

    @staticmethod
    @functools.lru_cache(maxsize=1)
    def of(program: Program) -> "Invariants":
        return Invariants(program)

    def is_costly(self, code: ast.AST) -> bool:
        return any(map(_is_costly, (x for tree in self.dataflow.reach([code]) for x in ast.walk(tree))))

    def _touched(self, code: ast.AST) -> set[Variable]:
        """Return what code binds or changes, including circuits that get gates and generators that draw."""
        calls = [x.value for x in walk(code, ast.Expr) if isinstance(x.value, ast.Call)]
        circuits = [x for call in calls for x in call.args if isinstance(x, ast.Name) and self.dataflow.is_circuit(x)]
        calls += [x for x in walk(code, ast.Call) if is_call_of(x, "uniform", "normal", "random", "integers", "choice")]
        owners = [
            x.func.value for x in calls if isinstance(x.func, ast.Attribute) and not self.program.qualified(x.func)
        ]
        found = (self.dataflow.variable_of(x) for x in [*circuits, *owners] if last_name(x) != "self")
        return self.dataflow.changed_by([code]).union(filter(None, found))

    def _is_steady(self, code: ast.AST, varying: Varying) -> bool:
        fields = {x for x in self.dataflow.read_by([code]) if x.scope is None}
        reads = fields.union(self.dataflow.resolve(x.id, x) for x in self.liveness.inflow([code]))
        return (
            not reads & varying
            and not self.dataflow.captured_by(self.dataflow.reach([code])[1:]) & varying
            and is_pure(self.dataflow, [code])
        )

    def _flow(self, block: Sequence[ast.stmt], varying: Varying) -> Iterator[tuple[ast.stmt, bool, Varying]]:
        """Yield each statement, whether it does the same each time, and the variables that vary before it."""
        for statement in block:
            is_steady = self._is_steady(statement, varying)
            yield statement, is_steady, varying
            if is_steady:
                varying -= self.liveness.surely_bound_by([statement])
            else:
                varying |= self._touched(statement)

    def _varying_at(self, site: ast.AST) -> Varying | None:
        """Return the variables that vary from one run of a place to the next, or None if it runs once."""
        repeater = (self.program.loops_around(site) or [self.program.function_of(site)])[0]
        varying = self._varying_in(repeater)
        if varying is None or not isinstance(repeater, ast.For | ast.While | ast.FunctionDef):
            return varying
        around = (x for x in self._flow(repeater.body, varying) if self.program.contains(x[0], site))
        return next((before | self._touched(x) if hasattr(x, "body") else before for x, _, before in around), varying)

    def _varying_in(self, repeater: ast.AST) -> Varying | None:
        if isinstance(repeater, ast.Module):
            return None
        if repeater not in self._at_start:
            own = frozenset(x for x in self.dataflow.bindings if x.scope is repeater)
            self._at_start[repeater] = own  # for a recursive function
            is_function = isinstance(repeater, ast.FunctionDef)
            self._at_start[repeater] = self._on_entry(repeater) if is_function else own | self._touched(repeater)
        return self._at_start[repeater]

    def _mentions(self, variable: Variable, wrappers: list[ast.expr]) -> Iterator[tuple[ast.AST, list[ast.expr]]]:
        """Yield each use of a function, also under another name, with the transforms around it."""
        fields = [x for x in walk(self.program.tree, ast.Attribute) if x.attr == variable.name and not variable.scope]
        for use in [*self.liveness.uses[variable], *(x for x in fields if isinstance(x.ctx, ast.Load))]:
            node: ast.AST = use
            around = list(wrappers)
            while isinstance(parent := self.program.parents[node], ast.Call) and wraps(parent) and node in parent.args:
                node, around = parent, [*around, parent]
            held = self.dataflow.variable_of(parent.targets[0]) if isinstance(parent, ast.Assign) else None
            if held and held != variable and len(around) > len(wrappers) and node not in wrappers:
                yield from self._mentions(held, around)
            else:
                yield node, around

    def _on_entry(self, function: ast.AST) -> Varying | None:
        assert isinstance(function, ast.FunctionDef)
        is_method = isinstance(self.program.parents[function], ast.ClassDef)
        names = [x.arg for x in function.args.args[is_method:]]
        every = {x.arg for x in walk(function.args, ast.arg)} - {"self"}
        held = Variable(None, function.name) if is_method else self.dataflow.resolve(function.name, function)
        found: list[set[Variable]] = []
        for use, wrappers in self._mentions(held, function.decorator_list):
            call = self.program.parents[use]
            varying, changing = frozenset[Variable](), every
            if isinstance(call, ast.Call) and call.func is use and has_plain_arguments(call):
                if (outer := self._varying_at(call)) is None:
                    continue
                given = {
                    dict(enumerate(names)).get(int(k), "") if k.isdigit() else k: x
                    for k, x in arguments_of(call).items()
                }
                varying, changing = outer, {name for name, x in given.items() if not self._is_steady(x, outer)}
                if jits := [x for x in wrappers if "jit" in map(last_name, ast.walk(x))]:
                    changing = set(given) - static_parameters(jits[0], names)
                if any(is_call_of(x, "partial", *BATCHING) and x not in jits for x in wrappers):
                    changing = every
            found.append({*varying, *(Variable(function, name) for name in changing)} - self.given)
        return frozenset(self.dataflow.changed_by_calling(function).union(*found)) if found else None

    def _as_invariant(self, run: list[ast.stmt], repeater: ast.AST, is_cyclic: bool) -> Invariant | None:
        inflow = {self.dataflow.variable_of(x) for x in self.liveness.inflow(run)}
        touched, outputs = set().union(*map(self._touched, run)), self.liveness.outflow(run)
        if inflow & touched or any(x.scope is None for x in touched):
            return None
        if not outputs or not self.liveness.surely_bound_by(run).issuperset(outputs):
            return None
        circuits = [x for x in outputs if any(map(self.dataflow.is_circuit, self.liveness.uses[x][:1]))]
        if not all(stays_measured(self.dataflow, x, run) for x in circuits):
            return None
        return Invariant(run, repeater, [x.name for x in outputs], is_cyclic, bool(circuits))

    def _best_of(self, run: list[ast.stmt], repeater: ast.AST, is_cyclic: bool) -> Invariant | None:
        """Return the shortest part that can be cut out, among those with the most costly statements."""
        costs = [self.is_costly(x) for x in run]
        spans = [(a, b) for a, b in itertools.combinations(range(len(run) + 1), 2) if b - a > 1 and any(costs[a:b])]
        spans.sort(key=lambda span: (-sum(costs[slice(*span)]), span[1] - span[0]))
        for start, stop in spans:
            if sum(costs[start:stop]) == 1 and any(
                isinstance(x, ast.Assign) and self._is_value(x.value) for x in run[start:stop]
            ):
                continue  # that expression is taken alone
            if found := self._as_invariant(run[start:stop], repeater, is_cyclic):
                return found
        return None

    def _is_value(self, node: ast.expr) -> bool:
        if not (isinstance(node, _VALUES) and self.is_costly(node)) or wraps(node) or self._touched(node):
            return False
        return not self.dataflow.is_circuit(node) or is_only_measured(self.dataflow, node)

    def _in_expression(
        self, node: ast.AST, varying: Varying, repeater: ast.AST, is_cyclic: bool
    ) -> Iterator[Invariant]:
        if isinstance(node, ast.Lambda) or is_call_of(node, "built_once", "reusing") or not self.is_costly(node):
            return
        is_used = node is not repeater and not isinstance(self.program.parents[node], ast.Expr)
        if isinstance(node, ast.expr) and is_used and self._is_value(node) and self._is_steady(node, varying):
            yield Invariant([node], repeater, [], is_cyclic, self.dataflow.is_circuit(node))
            return
        for clause in getattr(node, "generators", []):
            is_round = node is not repeater and self._is_steady(clause.iter, varying)
            targets = self.liveness.stored_by([clause.target])
            varying, is_cyclic = varying - targets if is_round else varying | targets, is_cyclic or is_round
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.comprehension):
                yield from self._in_expression(child, varying, repeater, is_cyclic)

    def _can_move(self, statement: ast.stmt) -> bool:
        is_simple = all(isinstance(x, _MOVABLE) for x in walk(statement, ast.stmt)) and not jumps([statement])
        makes_function = any(wraps(x.value) for x in walk(statement, ast.Assign))
        return is_simple and not makes_function and self.program.source.stands_alone(statement)

    def _in_block(
        self, block: list[ast.stmt], varying: Varying, repeater: ast.AST, is_cyclic: bool
    ) -> Iterator[Invariant]:
        for is_run, group in itertools.groupby(self._flow(block, varying), lambda x: x[1] and self._can_move(x[0])):
            members = list(group)
            best = self._best_of([x[0] for x in members], repeater, is_cyclic) if is_run else None
            yield from [best] if best else []
            for statement, _, before in (x for x in members if not (best and x[0] in best.code)):
                if isinstance(statement, ast.For):
                    targets, inside = self.liveness.stored_by([statement.target]), before | self._touched(statement)
                    is_round = self._is_steady(statement.iter, before)
                    yield from self._in_block(
                        statement.body, inside - targets if is_round else inside, repeater, is_cyclic or is_round
                    )
                elif isinstance(statement, ast.If | ast.With):
                    for inner in (statement.body, getattr(statement, "orelse", [])):
                        yield from self._in_block(inner, before, repeater, is_cyclic)
                elif not hasattr(statement, "body"):
                    yield from self._in_expression(statement, before, repeater, is_cyclic)

    def within(self, repeater: ast.AST) -> list[Invariant]:
        varying = self._varying_in(repeater) if self.is_costly(repeater) else None
        if varying is None:
            return []
        if not isinstance(repeater, ast.For | ast.While | ast.FunctionDef):
            return list(self._in_expression(repeater, varying, repeater, False))
        # A function that does nothing else is taken at its calls.
        is_whole = isinstance(repeater, ast.FunctionDef) and all(x[1] for x in self._flow(repeater.body, varying))
        return [] if is_whole else list(self._in_block(repeater.body, varying, repeater, False))

    @functools.cached_property
    def everywhere(self) -> list[Invariant]:
        """All invariants of the program, except those within others or within what is built once already."""
        kinds = (ast.For, ast.While, ast.FunctionDef, *COMPREHENSIONS)
        found: list[Invariant] = []
        builders = [x.args[0] for x in self.program.own(ast.Call) if is_call_of(x, "built_once") and x.args]
        taken = self.dataflow.reach(builders)
        for repeater in (x for x in self.program.own(ast.AST) if isinstance(x, kinds)):
            for new in self.within(repeater):
                if not any(self.program.contains(tree, new.code[0]) for tree in taken):
                    found.append(new)
                    taken += new.code
        return found
