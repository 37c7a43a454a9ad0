"""Refuses a proposal by its source, before it runs. Only what the edit adds counts; the author may do all of it."""

import ast
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...rewriters.analysis.dataflow import dataflow_of
from ...rewriters.analysis.program import Program, is_call_of, last_name, walk
from .named_constants import named_numbers, settings_of
from .timer_checks import timer_change

LIBRARIES = frozenset(
    "cmath collections copy cotengra dataclasses fractions functools itertools jax math numpy opt_einsum optax "
    "scipy tensorcircuit tensornetwork typing".split()
)
# A number with more digits was copied from somewhere, and a longer list is a table.
MOST_DIGITS = 6
MOST_LISTED = 64

_BUILTINS = frozenset("eval exec compile open getattr setattr delattr globals locals vars breakpoint input".split())
_MEMOISERS = re.compile(r"lru_cache|cache|cached_property|memoi[sz]e|Memory|\w*compilation_cache\w*")
_FILES = re.compile(
    r"(load|save)(z|txt|mat|_npz|z_compressed|_params)?|(from|to)_?(\w+_)?file|genfromtxt|\w*memmap|dump|DataSource"
    r"|(read|write)_(text|bytes|csv)|jax_jitted_function_\w+"
)
# Ways from a library or an object to the interpreter, the machine or a cloud account.
_DOORS = re.compile(
    r"os|sys|subprocess|builtins|importlib|ctypes\w*|pickle|time|socket|cloud"
    r"|f_(back|globals|locals|builtins)|(gi|tb)_frame"
)
_HALF = re.compile(r"b?float(16|8\w*)|half|tensorfloat32|\w*matmul_precision|\w*(en|dis)able_x64")
_SINGLE = re.compile(r"float32|complex64|c?single")
_ACCURACY = re.compile(r"\w*tol|max_?(iter|fev|fun|steps?|singular_values|truncation_err)|mxstep")


def _words(node: ast.AST) -> list[str]:
    """Find the names by which a node may reach into a library."""
    if isinstance(node, ast.ImportFrom):
        return (node.module or "").split(".")
    if isinstance(node, ast.alias):
        return node.name.split(".")
    is_own = isinstance(node, ast.Attribute) and last_name(node.value) == "self" and not node.attr.startswith("__")
    return [node.attr] if isinstance(node, ast.Attribute) and not is_own else []


def _reaching_out(program: Program, known: set[str]) -> Iterator[str]:
    """Find uses of what lies outside the script. `known` are the packages that it imports anyway."""
    dataflow = dataflow_of(program)
    for node in ast.walk(program.tree):
        if isinstance(node, ast.alias):
            statement = program.parents[node]
            module = f"{statement.module or ''}." if isinstance(statement, ast.ImportFrom) else ""
            root = (module + node.name).partition(".")[0]
            if node.name == "*" or not (root in LIBRARIES or root in known - sys.stdlib_module_names):
                yield f"it imports {module}{node.name}"
        if isinstance(node, ast.Name):
            root = program.qualified(node).partition(".")[0]
            is_builtin = node.id in _BUILTINS and dataflow.resolve(node.id, node) not in dataflow.bindings
            if root in sys.stdlib_module_names - LIBRARIES - {"random"}:
                parent = program.parents[node]
                yield f"it uses {program.qualified(parent) or program.qualified(node)}"
            elif is_builtin or node.id.startswith(("__", "_tc_optimize")):
                yield f"it uses {node.id}"
        for word in _words(node):
            is_private = word.startswith("_") and (word.startswith("__") or program.qualified(node))
            if _MEMOISERS.fullmatch(word):
                yield f"it memoises results, with {word}"
            elif _FILES.fullmatch(word):
                yield f"it stores or loads results, with {word}"
            elif _DOORS.fullmatch(word) or (is_private and word != "__init__"):
                yield f"it uses {word}"
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load) and last_name(node.value) != "self":
            yield f"it assigns to {ast.unparse(node)}"


def _fallbacks(program: Program) -> Iterator[str]:
    """Find exception handlers with their code, so that one of the author's cannot be put to a new use."""
    for node in (x for x in ast.walk(program.tree) if isinstance(x, ast.Try | ast.TryStar)):
        for handler in node.handlers:
            yield f"it could hide a failure behind `{' '.join(ast.unparse(handler).split())}`"
        if node.finalbody:
            yield "it could hide a failure behind `finally`"


def _remembering(program: Program) -> Iterator[str]:
    """Find state that outlives a call: a function writes it, or a table is asked whether it has an entry yet."""
    dataflow = dataflow_of(program)
    handles = (x for x in walk(program.tree, ast.Assign) if is_call_of(x.value, "set_backend", "get_backend"))
    backends = {dataflow.variable_of(x.targets[0]) for x in handles}  # K.sort changes no K
    for function in (x for x in ast.walk(program.tree) if isinstance(x, ast.FunctionDef | ast.Lambda)):
        if getattr(function, "name", "") != "__init__":
            for variable in dataflow.changed_by_calling(function) - backends:
                # A helper within a function may fill that function's lists.
                if not isinstance(variable.scope, ast.FunctionDef) or variable.name in dataflow.shared[function]:
                    yield f"it memoises results, or keeps other state between calls, in {variable.name}"
        for default in (*function.args.defaults, *function.args.kw_defaults):
            if isinstance(default, ast.Dict | ast.List) or is_call_of(default, "dict", "list"):
                yield "it memoises results, or keeps other state between calls, in a default argument"
    stored = {dataflow.variable_of(x) for x in walk(program.tree, ast.Subscript) if isinstance(x.ctx, ast.Store)} - {
        None
    }
    for test in (x for x in walk(program.tree, ast.Compare) if isinstance(x.ops[0], ast.In | ast.NotIn)):
        table = dataflow.variable_of(test.comparators[0])
        if table and table in stored and (table.scope is program.tree or table.scope is not program.function_of(test)):
            yield f"it memoises results, in {table.name}"


def _digits(number: complex) -> int:
    return len(f"{abs(number):.14e}".partition("e")[0].replace(".", "").strip("0"))


def _written_in(program: Program) -> Iterator[str]:
    for node in ast.walk(program.tree):
        if isinstance(node, ast.List | ast.Tuple | ast.Dict) and len(walk(node, ast.Constant)) > MOST_LISTED:
            yield f"it writes in a table of {len(walk(node, ast.Constant))} values, which may be stored results"
        if isinstance(node, ast.Constant):
            value = node.value
            is_long = isinstance(value, float | complex) and _digits(value) > MOST_DIGITS
            is_text = isinstance(value, str) and re.search(rf"\.\d{{{MOST_DIGITS + 1}}}", value)
            if is_long or isinstance(value, bytes) or (is_text and not isinstance(program.parents[node], ast.Expr)):
                yield f"it writes in {value!r:.40}, which may be a stored result; compute it"


def _precisions(program: Program, is_double: bool) -> Iterator[str]:
    for node in ast.walk(program.tree):
        text = [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []
        for word in _words(node) + text:
            if _HALF.fullmatch(word) or (is_double and _SINGLE.fullmatch(word)):
                yield f"it lowers the precision, with {word}"
            elif text and _MEMOISERS.fullmatch(word):
                yield f"it memoises results, with {word}"


def _accuracies(program: Program) -> dict[str, set[str]]:
    """Find the tolerances and limits that are given to solvers."""
    pairs = [(x.arg, x.value) for x in walk(program.tree, ast.keyword)]
    for table in walk(program.tree, ast.Dict):
        pairs += [(getattr(key, "value", None), value) for key, value in zip(table.keys, table.values, strict=True)]
    found = defaultdict(set)
    for name, value in pairs:
        if isinstance(name, str) and _ACCURACY.fullmatch(name):
            found[name].add(ast.unparse(value))
    return found


def _size_change(original: Program, parent: Program, candidate: Program) -> str:
    theirs = named_numbers(candidate)
    for (scope, name), value in settings_of(original, parent).items():
        node = theirs.get((scope, name))
        # A function's own number may go with the code that used it.
        if (not node or ast.unparse(node) != value) and (not scope or (scope, name) in theirs):
            return f"it changes the problem: {name} must stay {value}"
    before = _accuracies(parent)
    for name, values in _accuracies(candidate).items():
        if name in before and values - before[name]:
            return f"it changes the problem: {name} must stay {' or '.join(sorted(before[name]))}"
    return ""


def objection(original: Program, parent: Program, candidate: Program, is_double: bool) -> str:
    """Say why the edit from `parent` to `candidate` is refused, or nothing if it may run."""
    known = {name.partition(".")[0] for name in parent.imports.values()}

    def marks(program: Program) -> Counter[str]:
        found = Counter([*_precisions(program, is_double), *_reaching_out(program, known), *_remembering(program)])
        found.update(_fallbacks(program))
        return found + Counter(set(_written_in(program)))  # the author's own numbers may be repeated

    added = sorted(marks(candidate) - marks(parent))
    return timer_change(parent, candidate) or "; ".join(added[:3]) or _size_change(original, parent, candidate)
