"""Checks that some functions can be compiled by JAX, and finds what in them has to be spelled otherwise.

Every change of spelling means on the old back end what the old spelling meant, so other callers are not affected.
"""

import ast

from ....probes.harness.protocol import CallFacts
from ....probes.harness.values import MOST_DISTINCT
from ...analysis.dataflow import Dataflow
from ...analysis.effects import may_change, side_effect
from ...analysis.host_transfers import leaves_jax
from ...analysis.library_model import GRADIENTS, is_framework, is_solver, wraps
from ...analysis.program import is_call_of, last_name, position, walk
from ...analysis.scopes import Variable
from ...analysis.traced_values import Tracers, parameters_for
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence

_IN_JAX_TOO = frozenset(
    "abs absolute angle arccos arcsin arctan arctan2 array asarray clip concatenate conj conjugate cos cosh cumsum "
    "dot exp imag kron log log2 log10 matmul max mean min norm outer power prod real reshape roll sin sinh sqrt square "
    "diag stack std sum tan tanh trace transpose var vdot".split()
)
# A framework's function, by its number of arguments, and the back end's that does the same.
_COUNTERPARTS = {(name, 1): name for name in "abs conj cos exp imag log mean real sin sqrt stack sum tanh".split()}
_COUNTERPARTS |= {("reduce_sum", 1): "sum", ("reduce_mean", 1): "mean", ("cast", 2): "cast", ("reshape", 2): "reshape"}
_DTYPES = ("float32", "float64", "complex64", "complex128", "int32", "int64")
_FRAMEWORK_METHODS = frozenset(
    "apply_gradients assign assign_add assign_sub backward clone cpu detach numpy step to unsqueeze update view "
    "zero_grad stateful_randn stateful_randu stateful_randc".split()
)
_TRAINABLE = frozenset("Variable Parameter requires_grad requires_grad_ add_weight".split())


def transformed(dataflow: Dataflow) -> list[ast.Call | ast.FunctionDef]:
    """Return the outermost transforms, and the functions that are decorated with one."""
    program, found = dataflow.program, list[ast.Call | ast.FunctionDef]()
    for node in program.own(ast.AST):
        if isinstance(node, ast.FunctionDef) and any(dataflow.backend_transform(x) for x in node.decorator_list):
            found.append(node)
        elif isinstance(node, ast.Call) and node.args and dataflow.backend_transform(node):
            outer = program.parents[node]
            is_inner = isinstance(outer, ast.Call) and dataflow.backend_transform(outer) and node in outer.args
            if not is_inner and node not in getattr(outer, "decorator_list", []):
                found.append(node)
    return found


def uses_of(evidence: Evidence, root: ast.AST) -> dict[ast.expr, CallFacts]:
    """Return by callee the calls from plain Python that are known to run a function."""
    program, found = evidence.program, {}
    for call in program.own(ast.Call):
        callee = call.args[0] if is_solver(program, call) else call.func
        if (facts := evidence.call(call)) and facts.direct_calls and root in evidence.dataflow.layers(callee):
            found[callee] = facts
    return found


class Move:
    """The move of some functions, or transforms of them, to JAX. Making one raises `Declined` if they cannot move."""

    def __init__(self, evidence: Evidence, roots: list[ast.AST]) -> None:
        self.evidence, self.program, self.dataflow = evidence, evidence.program, evidence.dataflow
        self.trees = self.dataflow.reach(roots)
        self.uses = {callee: facts for root in roots for callee, facts in uses_of(evidence, root).items()}
        functions = walk(self.trees, ast.AST)
        bodies = [x.body for x in functions if isinstance(x, ast.Lambda)]
        statements = [part for x in functions if isinstance(x, ast.FunctionDef) for part in x.body]
        self.inside = list(dict.fromkeys(walk([*bodies, *statements], ast.AST)))  # what runs on each call
        inputs: list[tuple[ast.AST, list[str]]] = [(root, ["0"]) for root in roots if not uses_of(evidence, root)]
        inputs += [
            (x, [key for key, y in facts.arguments.items() if y.kind.traceable]) for x, facts in self.uses.items()
        ]
        self.tracers = Tracers(
            self.dataflow,
            self.trees,
            [x for callee, keys in inputs for x in parameters_for(self.dataflow, callee, keys)],
        )
        if effect := side_effect(self.dataflow, roots) or self._changes_outside(roots):
            raise Declined(f"{effect}; JAX's random stream is another one, too" if "random" in effect else effect)
        self._check_arguments()
        for node in self.inside:
            if reason := self._fault(node):
                raise Declined(f"line {position(node)[0]} {reason}")
        self.constants = {x for x in self._captured(roots) if self._is_tensor(x)}
        for root in roots:
            self._check_frozen(root)

    def _changes_outside(self, roots: list[ast.AST]) -> str:
        changed = [x.name for root in roots for x in self.dataflow.changed_by_calling(root)]
        return f"the circuit function changes {min(changed)}, and would do so only once" if changed else ""

    def _check_arguments(self) -> None:
        transforms = {self.dataflow.backend_transform(node) for node in walk(self.trees, ast.expr)}
        for facts in self.uses.values():
            if not facts.numeric_result:
                raise Declined(f"{facts.label} returns more than numbers")
            for key, argument in facts.arguments.items():
                kind, place = argument.kind, f"argument {key} of {facts.label}"
                if "complex" in kind.detail and transforms & GRADIENTS:
                    raise Declined(f"{place} is complex, and JAX's gradient would be the conjugate one")
                is_static = kind.name in ("int", "static") and argument.distinct < MOST_DISTINCT
                if not (kind.traceable or kind.name == "sequence" or is_static):
                    raise Declined(f"{place} is neither an array nor one of a few constants")

    def _fault(self, node: ast.AST) -> str:
        program, holds = self.program, self.tracers.holds
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and holds(node.value):
            containers = ast.List | ast.Dict | ast.ListComp | ast.DictComp | ast.BinOp
            if not all(isinstance(x, containers) for x in self._values(self.dataflow.variable_of(node))):
                return "assigns to an item of an array, which JAX does not allow; stack a list instead"
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and holds(node.target):
            shared = any(
                isinstance(x, ast.arg | ast.Name) for x in self._values(self.dataflow.variable_of(node.target))
            )
            if shared and self.evidence.record.circuits.backend != "tensorflow":
                return "may change an array in place, which JAX would copy instead"
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert) and holds(node.test):
            return "branches on a computed value, which is not known while JAX compiles"
        if isinstance(node, ast.Name) and is_framework(program, node) and not self._is_translated(node):
            return f"uses {program.qualified(node)} itself, where the back end has no function for it"
        if isinstance(node, ast.Name) and self._is_sibling(node):
            return f"uses {node.id} from another file of the script's"
        if isinstance(node, ast.Call):
            name, on_tracer = last_name(node.func), any(map(holds, ast.iter_child_nodes(node)))
            if isinstance(node.func, ast.Attribute) and name in _FRAMEWORK_METHODS and name not in program.functions:
                return f"calls {name}, which JAX cannot compile"
            if on_tracer and leaves_jax(program, node) and not self._traceable(node):
                return f"calls {name} on a computed value, which is not known while JAX compiles"
        return ""

    def _values(self, variable: Variable | None) -> list[ast.AST]:
        """Return what is assigned to a variable, and its parameter if it is one."""
        return [x for x in self.dataflow.assigned(variable) if isinstance(x, ast.arg) or not _is_binding(x)]

    def _is_sibling(self, name: ast.Name) -> bool:
        package = self.program.qualified(name).partition(".")[0]
        return any(file.removesuffix(".py").partition("/")[0] == package for file in self.evidence.record.modules)

    def _traceable(self, call: ast.Call) -> bool:
        if self.program.qualified(call.func).startswith("numpy."):
            return last_name(call.func) in _IN_JAX_TOO
        return is_call_of(call, "float") and self.evidence.record.circuits.backend == "numpy"

    def _counterpart(self, call: ast.AST) -> str:
        if not isinstance(call, ast.Call) or not is_framework(self.program, call.func):
            return ""
        plain = all(keyword.arg == "dtype" for keyword in call.keywords)
        return _COUNTERPARTS.get((last_name(call.func), len(call.args) + len(call.keywords)), "") if plain else ""

    def _is_dtype(self, node: ast.AST) -> bool:
        """Return whether a node is a framework's dtype, passed to a function that takes its name as well."""
        call = next((x for x in self.program.ancestors(node) if not isinstance(x, ast.keyword)), None)
        taken = isinstance(call, ast.Call) and (self._counterpart(call) or self.dataflow.backend_method(call.func))
        return is_framework(self.program, node) and last_name(node) in _DTYPES and bool(taken)

    def _is_translated(self, node: ast.AST) -> bool:
        while isinstance(self.program.parents[node], ast.Attribute):
            node = self.program.parents[node]
        call = self.program.parents[node]
        return self._is_dtype(node) or bool(self._counterpart(call) and getattr(call, "func", None) is node)

    def _is_tensor(self, variable: Variable) -> bool:
        """Return whether a variable that the functions read holds a tensor of the old back end."""
        values = [x for x in self._values(variable) if not wraps(x) and not self.dataflow.backend_transform(x)]
        parts = walk(values, ast.AST)
        if any(last_name(x) in _TRAINABLE or getattr(x, "arg", "") in _TRAINABLE for x in parts):
            raise Declined(f"the circuit function reads {variable.name}, which an optimizer may change; pass it in")
        seen = [x for facts in self.evidence.record.calls for x in facts.variables.items()]
        kinds = {kind.name for name, kind in seen if name.rpartition(".")[2] == variable.name}
        if "circuit" in kinds and variable.scope is self.program.tree:
            raise Declined(f"the circuit {variable.name} is built outside the function, on the old back end")
        if any(map(self.dataflow.is_backend, values)):
            return False
        made = any(is_framework(self.program, x) or self.dataflow.backend_method(x) for x in parts)
        made |= any(self.program.qualified(x).startswith("tensorcircuit.quantum.") for x in parts)
        return bool(self.dataflow.bindings.get(variable)) and (bool(kinds & {"array", "tree"}) if kinds else made)

    def _check_frozen(self, root: ast.AST) -> None:
        """Decline if the function reads something that changes, since compiling keeps the first value."""
        program, statement = self.program, self.program.statement_of(root)
        block = _flat(program.block_of(statement))
        users = [x for x in block if self._runs(x, root)]
        if not users or any(isinstance(x, ast.Return) for x in users):  # it is used from elsewhere
            block = _flat(program.tree.body)
            users = [x for x in block if self._runs(x, root)] or block[-1:]
        region = [x for x in block[block.index(users[0]) : block.index(users[-1]) + 1] if not _is_definition(x)]
        if changed := (self._captured([root]) & self.dataflow.changed_by(region)).union(
            may_change(self.dataflow, region, [root])
        ):
            name = min(x.name for x in changed)
            raise Declined(f"the circuit function reads {name}, which changes between its calls; pass it in")

    def _captured(self, roots: list[ast.AST]) -> set[Variable]:
        return set(self.dataflow.read_by(self.dataflow.reach(roots)))

    def _runs(self, statement: ast.stmt, root: ast.AST) -> bool:
        if isinstance(statement, ast.Assign) and (
            wraps(statement.value) or self.dataflow.backend_transform(statement.value)
        ):
            return False
        reached = [] if _is_definition(statement) else self.dataflow.reach([statement])
        return any(self.program.contains(tree, root) for tree in reached)

    def translate(self, patch: Patch, handles: bool) -> None:
        """Respell the functions for JAX. With `handles`, `K` becomes the back end that is set when the line runs."""
        program, source = self.program, patch.source
        for node in self.inside:
            if isinstance(node, ast.Call) and (counterpart := self._counterpart(node)):
                patch.replace(node.func, f"{patch.module('tensorcircuit')}.backend.{counterpart}")
            elif isinstance(node, ast.Call) and self._traceable(node) and any(map(self.tracers.holds, node.args)):
                if is_call_of(node, "float"):
                    patch.replace(node.func, patch.runtime("as_float"))
                elif not is_call_of(node, "real", "imag") or isinstance(node.args[0], ast.List | ast.ListComp):
                    patch.replace(node.func, f"{patch.runtime('traceable')}({source.code(node.func)})")
            elif not isinstance(node, ast.Name | ast.Attribute) or not isinstance(node.ctx, ast.Load):
                continue
            elif self._is_dtype(node):
                patch.replace(node, f'"{last_name(node)}"')
            elif self.dataflow.is_backend(node):
                if handles and not (isinstance(node, ast.Attribute) and program.qualified(node)):
                    patch.replace(node, f"{patch.module('tensorcircuit')}.backend")
            elif self.dataflow.variable_of(node) in self.constants:
                patch.replace(node, f"{patch.runtime('constant')}({source.code(node)})")


def _is_binding(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or not isinstance(node, ast.expr)


def _is_definition(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef | ast.ClassDef)


def _flat(block: list[ast.stmt]) -> list[ast.stmt]:
    """Return a block with the statements under each `if` and `with` in place of those."""
    inner = ([x] if not isinstance(x, ast.If | ast.With) else _flat(x.body + getattr(x, "orelse", [])) for x in block)
    return [statement for statements in inner for statement in statements]
