"""Follows values through a file by their names alone: to the seeds, and to the numbers of iterations.

Both uses tolerate a wrong guess, since the verifier checks at run time whether it has led anywhere.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from .source_spans import dotted

_SEEDING_FUNCTION = re.compile(
    r"(?i:seed\w*)$|\b(default_rng|RandomState|Random|PRNGKey|random\.key|[gs]et_random_state|PCG64|MT19937|Philox)$"
)
_SEED_NAME = re.compile(r"(?i:seed)|^random_state$")


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if not isinstance(target, ast.Tuple | ast.List):
        yield _last_name(target), value
    elif isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(target.elts):
        for pair in zip(target.elts, value.elts, strict=True):
            yield from _assigned(*pair)
    else:
        yield from ((_last_name(part), value) for part in target.elts)


def bindings(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield each expression that gets a name: as a variable, attribute, argument, key, option or function result."""
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets, value):
                yield from (pair for target in targets for pair in _assigned(target, value))
            case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr() if node.value:
                yield from _assigned(node.target, node.value)
            case ast.Dict(keys, values):
                yield from ((str(k.value), v) for k, v in zip(keys, values, strict=True) if isinstance(k, ast.Constant))
            case ast.FunctionDef(name, parameters):
                positional = [parameter.arg for parameter in parameters.posonlyargs + parameters.args]
                yield from zip(reversed(positional), reversed(parameters.defaults), strict=False)
                yield from ((name, x.value) for x in ast.walk(node) if isinstance(x, ast.Return) and x.value)
            case ast.Call(ast.Attribute(attr="add_argument"), [*_, ast.Constant(str(flag))], keywords):
                yield from ((flag.lstrip("-").replace("-", "_"), x.value) for x in keywords if x.arg == "default")
            case ast.Call(function, arguments, keywords):
                yield from ((keyword.arg, keyword.value) for keyword in keywords if keyword.arg)
                if definition := functions.get(_last_name(function)):
                    names = [parameter.arg for parameter in definition.args.args if parameter.arg != "self"]
                    yield from zip(names, arguments, strict=False)


def seeds_of(call: ast.Call) -> list[ast.expr]:
    """Return the arguments of a call that seed a random generator."""
    positional = call.args if _SEEDING_FUNCTION.search(dotted(call.func) or _last_name(call.func)) else []
    keywords = [keyword.value for keyword in call.keywords if _SEED_NAME.search(keyword.arg or "")]
    return [argument for argument in positional + keywords if not isinstance(argument, ast.Starred)]


def calls_behind_seeds(tree: ast.AST) -> set[ast.Call]:
    """Find the calls whose results may end up in a seed."""
    bound: dict[str, list[ast.expr]] = defaultdict(list)
    for name, value in bindings(tree):
        bound[name].append(value)
    waiting = [seed for node in ast.walk(tree) if isinstance(node, ast.Call) for seed in seeds_of(node)]
    waiting += [value for name in list(bound) if _SEED_NAME.search(name) for value in bound.pop(name)]
    # A column that is called "time" is not what `time.time()` reads.
    bound.pop("time", None)
    bound.pop("", None)
    calls = set()
    while waiting:
        for node in ast.walk(waiting.pop()):
            waiting += bound.pop(_last_name(node), [])
            if isinstance(node, ast.Call):
                calls.add(node)
    return calls


def integer_literals(tree: ast.AST) -> dict[ast.Constant, str]:
    """Label each integer literal as "name=value", with the function that it is passed to if it has no name."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    names = {argument: _last_name(call.func) for call in calls for argument in call.args}
    names |= {value: name for name, value in bindings(tree)}
    literals = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and type(node.value) is int)
    return {node: f"{names.get(node, '')}={node.value!r}" for node in literals}
