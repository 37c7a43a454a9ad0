"""Traces a script's qubit counts, depths and batches back to the literals and arguments that set them."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...rewriters.analysis.dataflow import dataflow_of
from ...rewriters.analysis.program import Program, arguments_of, is_call_of, last_name, walk
from ...rewriters.analysis.scopes import Variable
from ...rewriters.source_text import Edit

_GATES = frozenset("h x y z r u rx ry rz rxx ryy rzz cx cnot cz crx cry crz exp1 any unitary su4 iswap".split())
_COMPILING = ("jit", "grad", "value_and_grad", "vvag", "vectorized_value_and_grad")
_BATCHING = ("vmap", "pmap", "vvag", "vectorized_value_and_grad")


@dataclass(frozen=True)
class Dimension:
    name: str
    value: int
    is_qubits: bool  # otherwise the cost is about proportional to it
    place: Edit | int  # the literal's span, or the position among the script's arguments
    leader: "Dimension | None" = None  # of a literal that seems to follow from another size, as 19 does from 20


def _is_circuit(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func).endswith("Circuit")


class _Tracer:
    def __init__(self, program: Program, args: Sequence[str]) -> None:
        self.program, self.args = program, args
        self.dataflow = dataflow_of(program)
        self.seen: set[Variable] = set()

    def origins(self, value: ast.expr, name: str, is_qubits: bool) -> Iterator[Dimension]:
        source = self.program.source
        if isinstance(value, ast.Constant) and type(value.value) is int:
            yield Dimension(
                name or f"the number at line {value.lineno}", value.value, is_qubits, source.replacing(value, "")
            )
        for item in value.elts if isinstance(value, ast.List | ast.Tuple) and is_qubits else []:
            yield from self.origins(item, name, is_qubits)
        for node in walk(value, ast.expr):
            if isinstance(node, ast.Subscript) and self.program.qualified(node.value) == "sys.argv":
                index = getattr(node.slice, "value", None)
                yield from self._argument(index - 1, name, is_qubits) if type(index) is int else ()
            elif isinstance(node, ast.Name | ast.Attribute) and (variable := self.dataflow.variable_of(node)):
                yield from self._of_variable(variable, is_qubits)

    def _argument(self, position: int, name: str, is_qubits: bool) -> Iterator[Dimension]:
        if 0 <= position < len(self.args) and (word := self.args[position].rpartition("=")[2]).isdecimal():
            yield Dimension(name, int(word), is_qubits, position)

    def _of_variable(self, variable: Variable, is_qubits: bool) -> Iterator[Dimension]:
        if variable in self.seen:
            return
        self.seen.add(variable)
        for binding in self.dataflow.bindings.get(variable, []):
            for value in self._values(binding):
                yield from self.origins(value, variable.name, is_qubits)
        for option in (x for x in self.program.own(ast.Call) if is_call_of(x, "add_argument") and not variable.scope):
            flags = [x.value for x in option.args if isinstance(x, ast.Constant) and isinstance(x.value, str)]
            if variable.name in (flag.lstrip("-").replace("-", "_") for flag in flags):
                yield from self._of_option(option, flags, variable.name, is_qubits)

    def _of_option(self, option: ast.Call, flags: list[str], name: str, is_qubits: bool) -> Iterator[Dimension]:
        given = [at + ("=" not in word) for at, word in enumerate(self.args) if word.partition("=")[0] in flags]
        if given:
            yield from self._argument(given[-1], name, is_qubits)
        elif default := arguments_of(option).get("default"):
            yield from self.origins(default, name, is_qubits)

    def _values(self, binding: ast.AST) -> Iterator[ast.expr]:
        parents = self.program.parents
        parent = parents[binding]
        if isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value:
            yield parent.value
        elif isinstance(parent, ast.For | ast.comprehension) and not is_call_of(parent.iter, "range"):
            yield parent.iter
        elif isinstance(parent, ast.Tuple) and isinstance(assign := parents[parent], ast.Assign):
            values = getattr(assign.value, "elts", [])
            yield values[parent.elts.index(binding)] if len(values) == len(parent.elts) else assign.value  # type: ignore[arg-type]
        elif isinstance(parent, ast.arguments) and binding in parent.args and isinstance(binding, ast.arg):
            yield from self._passed(binding, parent)

    def _passed(self, parameter: ast.arg, parameters: ast.arguments) -> Iterator[ast.expr]:
        """Find a parameter's default, and what the calls of its function pass for it."""
        function, index = self.program.parents[parameters], parameters.args.index(parameter)
        yield from parameters.defaults[::-1][len(parameters.args) - 1 - index :][:1]
        index -= isinstance(self.program.parents[function], ast.ClassDef)
        for call in self.program.own(ast.Call):
            if function in self._called(call.func):
                yield from (x for key, x in arguments_of(call).items() if key in (str(index), parameter.arg))

    def _called(self, callee: ast.AST, depth: int = 4) -> list[ast.AST]:
        """Find the functions behind a name, through wrappers such as jit."""
        found: list[ast.AST] = []
        for variable in self.dataflow.read_by([callee]) if depth else ():
            for definition in self.dataflow.definitions(variable):
                is_function = isinstance(definition, ast.FunctionDef | ast.Lambda)
                found += [definition] if is_function else self._called(definition, depth - 1)
        return found

    def counts(self) -> Iterator[ast.expr]:
        """Find what sets the number of layers or the size of a batch. A loop over compiled calls is capped instead."""
        for loop in self.program.own(ast.For):
            names = {last_name(node).lower() for node in walk(self.dataflow.reach(loop.body), ast.expr)}
            if names & _GATES and names.isdisjoint(_COMPILING):
                yield from getattr(loop.iter, "args", None) or [loop.iter]
        for call in self.program.own(ast.Call):
            wrappers = self.dataflow.definitions(variable) if (variable := self.dataflow.variable_of(call.func)) else []
            batched = any(is_call_of(x, *_BATCHING) for x in walk([call.func, *wrappers], ast.Call))
            if batched or is_call_of(call, "scan"):
                yield from (x for x in arguments_of(call).values() if not isinstance(x, ast.Constant))


def dimensions_of(program: Program, args: Sequence[str]) -> list[Dimension]:
    tracer = _Tracer(program, args)
    widths = [x for call in program.own(ast.Call) if _is_circuit(call) for x in list(arguments_of(call).values())[:1]]
    # The qubits first, since loops over them look like layers.
    found = [x for width in widths for x in tracer.origins(width, "", is_qubits=True)]
    found += [x for count in tracer.counts() for x in tracer.origins(count, "", is_qubits=False)]
    return list({dimension.place: dimension for dimension in reversed(found)}.values())[::-1]


def dependent_literals(program: Program, dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Find the literals that spell out a number of qubits again, or one less, as in `range(19)` beside `n = 20`."""
    places, found = {dimension.place for dimension in dimensions}, []
    for literal in program.own(ast.Constant):
        leaders = (x for x in dimensions if x.is_qubits and literal.value in (x.value, x.value - 1))
        leader, place = next(leaders, None), program.source.replacing(literal, "")
        if leader and type(literal.value) is int and place not in places:
            found.append(Dimension(leader.name, literal.value, False, place, leader))
    return found
