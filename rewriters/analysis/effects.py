"""Finds what code does beside computing its result.

Code may move under jit, into a batch or out of a loop only if all that it calls is known to be pure. What is known
is in `library_effects`; the user's own functions are read.
"""

import ast
import functools
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .aliases import ALL_DEPTHS
from .dataflow import Dataflow
from .library_effects import (
    CHANNELS,
    DRAWING_METHODS,
    IN_PLACE,
    MUTATORS,
    REFLECTION,
    Effect,
    effect_of_builtin,
    effect_of_function,
    effect_of_method,
)
from .library_model import GATES, POST_SELECTIONS, TRANSFORMS
from .program import Function, is_call_of, last_name, walk
from .scopes import Variable

_CACHES = ("built_once", "reusing")
_GENERATORS = ("default_rng", "RandomState", "Random")
# Other libraries have methods of these names that keep a state, as a queue's `get` does.
_AMBIGUOUS = ("get", "update", "init", "apply", "add", "set", "put", "eval")


def _is_seeded(dataflow: Dataflow, value: ast.AST) -> bool:
    """Return whether a node makes a generator of random numbers from a seed that is written in the source."""
    if not (isinstance(value, ast.Call) and is_call_of(value, *_GENERATORS) and value.args):
        return False
    return all(isinstance(x, ast.Constant) and type(x.value) is int for x, _ in dataflow.aliases.values(value.args[0]))


def _is_given_its_draws(dataflow: Dataflow, call: ast.Call) -> bool:
    given = [x.value for x in call.keywords if x.arg in ("status", "random_generator", "g")]
    return bool(given) and not any(map(dataflow.aliases.may_be_none, given))


def _effect_of_method(dataflow: Dataflow, method: ast.Attribute, call: ast.Call) -> Effect:
    name, options = method.attr, {x.arg for x in call.keywords}
    classes = dataflow.aliases.circuit_classes(method.value)
    is_noisy = name in CHANNELS or "noise_conf" in options
    # A density matrix takes all branches of a channel at once.
    if is_noisy and classes and all("DMCircuit" in x for x in classes):
        return Effect.PURE
    if name == "sample_expectation_ps" and len(call.args) <= 3 and options.isdisjoint(["shots", "noise_conf", None]):
        return Effect.PURE
    if is_noisy or name in DRAWING_METHODS:
        return Effect.PURE if _is_given_its_draws(dataflow, call) else Effect.RANDOM
    if name in _AMBIGUOUS:
        makers = [x.func for x, _ in dataflow.aliases.values(method.value) if isinstance(x, ast.Call)]
        made = {effect_of_function(x) for x in map(dataflow.program.qualified, makers) if x}
        if Effect.UNKNOWN in made:
            return Effect.UNKNOWN
    return effect_of_method(name, dataflow.is_backend(method.value) or (bool(classes) and "" not in classes))


def _effect_of_callee(dataflow: Dataflow, callee: ast.AST, call: ast.Call, seen: tuple[ast.AST, ...]) -> Effect:
    """Return the effect of calling one of the things that `call.func` may be. The user's code is read by itself."""
    program = dataflow.program
    if name := program.qualified(callee):
        effect = effect_of_function(name)
        is_noisy = name.endswith(("_noisfy", "circuit_with_noise", "shadow_snapshots", "probability_sample"))
        if is_noisy or name.endswith(("measurement_counts", "measurement_results")):
            return Effect.PURE if _is_given_its_draws(dataflow, call) else Effect.RANDOM
        return Effect.PURE if _is_seeded(dataflow, call) else effect
    match callee:
        case ast.Attribute():
            return _effect_of_method(dataflow, callee, call)
        case ast.Name(name) if not dataflow.assigned(dataflow.variable_of(callee)):
            star = program.imports.get("*", "") if effect_of_builtin(name) is Effect.UNKNOWN else ""
            return effect_of_function(star.replace("*", name)) if star else effect_of_builtin(name)
        case ast.Call(ast.Name("getattr"), [owner, *_]):
            # The method may be any that the script names in a string.
            names = {x.value for x in program.own(ast.Constant) if x.value in DRAWING_METHODS} or {"h"}
            if module := program.qualified(owner):
                return effect_of_function(module)
            is_circuit = "" not in dataflow.aliases.circuit_classes(owner)
            methods = [ast.Attribute(owner, str(name)) for name in names]
            return _worst(_effect_of_method(dataflow, x, call) for x in methods) if is_circuit else Effect.UNKNOWN
        case ast.Call():  # what a pure function returns is pure, but for the functions that it was given
            return Effect.PURE if callee in seen else effect_of(dataflow, callee, (*seen, callee))
    return Effect.PURE if isinstance(callee, Function | ast.ClassDef | ast.Constant) else Effect.UNKNOWN


def _worst(effects: Iterable[Effect]) -> Effect:
    return max(effects, key=list(Effect).index, default=Effect.PURE)


@functools.lru_cache(maxsize=2**16)
def effect_of(dataflow: Dataflow, call: ast.Call, seen: tuple[ast.AST, ...] = ()) -> Effect:
    """Return what a call does in a library. What it does in the user's own functions is not included."""
    callees = [x for x, _ in dataflow.aliases.values(call.func)]
    if isinstance(call.func, ast.Attribute) and call.func not in callees:
        # A method of the user's may share its name with one of an object that a library has made.
        owners = [x.func for x, depth in dataflow.aliases.values(call.func.value) if isinstance(x, ast.Call)]
        if any(map(dataflow.program.qualified, owners)) and not any(is_call_of(x, "SimpleNamespace") for x in owners):
            callees += [call.func] if call.func.attr in dataflow.program.methods else []
    return _worst(_effect_of_callee(dataflow, callee, call, seen) for callee in callees)


def draws(dataflow: Dataflow, call: ast.Call) -> bool:
    """Return whether a call is known to draw random numbers."""
    return effect_of(dataflow, call) is Effect.RANDOM


def _running(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of some code, without its annotations."""
    yield tree
    for field, value in ast.iter_fields(tree):
        children = value if isinstance(value, list) else [value]
        for child in children if field not in ("annotation", "returns") else []:
            if isinstance(child, ast.AST):
                yield from _running(child)


def _applies(dataflow: Dataflow, call: ast.Call, argument: ast.expr) -> bool:
    """Return whether a call is one of those that run their first argument."""
    is_applying = is_call_of(call, "map", "tree_map", "starmap", "reduce", "filter", *TRANSFORMS)
    return is_applying and argument in call.args[:1] and not dataflow.aliases.called_by(call)


@functools.lru_cache(maxsize=2**14)
def _own_effects(dataflow: Dataflow, tree: ast.AST) -> list[tuple[ast.expr, Effect]]:
    program, found = dataflow.program, list[tuple[ast.expr, Effect]]()
    for node in _running(tree):
        parent = program.parents.get(node)
        if isinstance(node, ast.Call):
            found.append((node, effect_of(dataflow, node)))
        elif isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is node:
            continue
        elif isinstance(node, ast.Name | ast.Attribute) and (name := program.qualified(node)):
            found.append((node, effect_of_function(name)))  # data of a library, or a function that is handed on
        elif (
            isinstance(node, ast.Name | ast.Attribute)
            and isinstance(parent, ast.Call)
            and _applies(dataflow, parent, node)
        ):
            callees = dataflow.aliases.values(node)
            found.append((node, _worst(_effect_of_callee(dataflow, x, parent, ()) for x, _ in callees)))
    return [(node, effect) for node, effect in found if effect is not Effect.PURE]


def effects_in(dataflow: Dataflow, trees: Iterable[ast.AST]) -> list[tuple[ast.expr, Effect]]:
    """Return the places that are not pure, in some code and in all that it may call."""
    return [found for tree in dataflow.reach(trees) for found in _own_effects(dataflow, tree)]


def _draws_from_own_generator(dataflow: Dataflow, node: ast.AST, scopes: Container[ast.AST | None]) -> bool:
    """Return whether a call draws from a generator that one of `scopes` has seeded with a constant."""
    method = getattr(node, "func", None)
    owner = dataflow.variable_of(method.value) if isinstance(method, ast.Attribute) else None
    makers = dataflow.assigned(owner) if owner and owner.scope in scopes else []
    return bool(makers) and all(_is_seeded(dataflow, x) for x in makers)


@dataclass(frozen=True)
class Mutation:
    """A place that may change an object in place."""

    node: ast.expr | ast.stmt
    target: ast.expr
    depths: Sequence[int] = (0,)


def _mutations_by_call(dataflow: Dataflow, call: ast.Call) -> Iterator[Mutation]:
    program, effect = dataflow.program, effect_of(dataflow, call)
    name, qualified = last_name(call.func), program.qualified(call.func)
    is_statement = isinstance(program.parents[call], ast.Expr)
    arguments = [*call.args, *(x.value for x in call.keywords)]
    callees = [x for x, _ in dataflow.aliases.values(call.func)]
    methods = [x for x in callees if isinstance(x, ast.Attribute) and not program.qualified(x)]
    if effect is Effect.UNKNOWN:
        yield from (Mutation(call, x, ALL_DEPTHS) for x in [*arguments, *(method.value for method in methods)])
        return
    yield from (Mutation(call, x.value) for x in call.keywords if x.arg == "out")
    is_numpys = qualified.startswith(("numpy.", "scipy.")) and effect is Effect.PURE
    if is_numpys and (is_statement or any((x.arg or "").startswith("overwrite") for x in call.keywords)):
        yield from (Mutation(call, x) for x in call.args)
    elif name in IN_PLACE or ".templates.blocks." in qualified:
        yield from (Mutation(call, x) for x in call.args[:1])
    for owner in (x.args[0] for x in callees if isinstance(x, ast.Call) and is_call_of(x, "getattr") and x.args):
        yield Mutation(call, owner)
    for method in methods if effect is Effect.PURE else []:
        if (
            method.attr == "update" and len(call.args) > 1 and not is_statement
        ):  # optax's changes nothing, unlike that of `K.optimizer`
            changes = any(is_call_of(x, "optimizer") for x, _ in dataflow.aliases.values(method.value))
        elif method.attr.lower() in GATES | CHANNELS | POST_SELECTIONS:
            changes = is_statement or bool(dataflow.aliases.circuit_classes(method.value) - {""})
        else:
            changes = method.attr in MUTATORS or (is_statement and method.attr != "block_until_ready")
        is_functional = isinstance(method.value, ast.Subscript) and last_name(method.value.value) == "at"
        if changes and not is_functional:
            yield Mutation(call, method.value)


@functools.lru_cache(maxsize=2**14)
def mutations_in(dataflow: Dataflow, tree: ast.AST) -> list[Mutation]:
    """Return the places in some code itself that may change an object in place."""
    found: list[Mutation] = []
    for node in walk(tree, ast.AST):
        match node:
            case ast.Subscript(whole, _, ast.Store() | ast.Del()):
                found.append(Mutation(node, whole))
            case ast.AugAssign(target):
                found.append(Mutation(node, target))
            case ast.For(_, ast.Name() as items) | ast.comprehension(_, ast.Name() as items):
                found += [Mutation(items, items)] if dataflow.aliases.may_be_iterator(items) else []
            case ast.Call():
                found += _mutations_by_call(dataflow, node)
    return found


def changed_objects(dataflow: Dataflow, mutation: Mutation, within: Container[ast.AST] = ()) -> set[ast.AST]:
    return {x for x, _ in dataflow.aliases.objects(mutation.target, mutation.depths, within)}


def objects_in(dataflow: Dataflow, nodes: Iterable[ast.AST]) -> set[ast.AST]:
    """Return the mutable objects that some expressions may be or hold."""
    return {x for node in nodes for x, _ in dataflow.aliases.objects(node)}


def _outer_uses(dataflow: Dataflow, trees: list[ast.AST]) -> dict[Variable, ast.expr]:
    """Return what code reads from outside, without the attributes of libraries, which are seen through their owners."""
    return {x: use for x, use in dataflow.read_by(trees).items() if dataflow.aliases.is_users(x)}


def may_change(dataflow: Dataflow, trees: Iterable[ast.AST], readers: Iterable[ast.AST]) -> dict[Variable, ast.expr]:
    """Return the variables that `readers` may read and `trees` may change in place, under any name; each with a use."""
    reached = dataflow.reach(trees)
    within = set(walk(reached, ast.AST))
    changed = {
        x for tree in reached for y in mutations_in(dataflow, tree) for x in changed_objects(dataflow, y, within)
    }
    is_open = any(isinstance(x.func, ast.Name) and is_call_of(x, *REFLECTION) for x in walk(reached, ast.Call))
    uses = {x: use for tree in dataflow.reach(readers) for x, use in _outer_uses(dataflow, [tree]).items()}

    def is_data(variable: Variable, use: ast.expr) -> bool:
        is_code = dataflow.program.qualified(use) or dataflow.aliases.code_in(use) or dataflow.is_backend(use)
        return bool(dataflow.assigned(variable)) and not is_code

    return {
        variable: use
        for variable, use in uses.items()
        if (is_open and is_data(variable, use)) or changed & objects_in(dataflow, [use])
    }


def _outer_mutation(dataflow: Dataflow, given: list[ast.AST], owned: Collection[ast.AST]) -> Mutation | None:
    """Return a place that changes an object which outlives the code, other than those that `owned` stand for."""
    reached = dataflow.reach(given)
    within, outside = set(walk(reached, ast.AST)), objects_in(dataflow, _outer_uses(dataflow, reached).values())
    statements = [x for x in given if isinstance(x, ast.stmt) and not isinstance(x, ast.FunctionDef)]
    written = dataflow.written_by(statements)
    own = objects_in(dataflow, [*owned, *(x for x in walk(statements, ast.expr) if dataflow.variable_of(x) in written)])
    for mutation in (x for tree in reached for x in mutations_in(dataflow, tree)):
        for made, depth in dataflow.aliases.objects(mutation.target, mutation.depths, within):
            # `x = array[i]; x += 1` is taken to add to a number.
            is_number = depth and isinstance(mutation.node, ast.AugAssign) and isinstance(mutation.target, ast.Name)
            is_default = isinstance(dataflow.program.parents[made], ast.arguments) and not isinstance(made, ast.arg)
            if (made in outside or made not in within or is_default) and made not in own and not is_number:
                return mutation
    return None


def side_effect(
    dataflow: Dataflow, trees: Iterable[ast.AST], owned: Collection[ast.AST] = (), trusts_unknown: bool = False
) -> str:
    """Return in words the first thing that code may do beside computing its result, or "" if it is pure.

    Statements may change what they assign to, and the objects that the expressions `owned` stand for. A finding of
    `review` `trusts_unknown` code, and overlooks changes under another name; a rewrite never does.
    """
    given = list(trees)
    reached = dataflow.reach(given)
    functions = set(walk(reached, ast.FunctionDef))
    for node, effect in effects_in(dataflow, given):
        if not (_draws_from_own_generator(dataflow, node, functions) or (trusts_unknown and effect is Effect.UNKNOWN)):
            what = effect.value.format(name=last_name(getattr(node, "func", node)) or "a function")
            return f"line {node.lineno} {what}" + ("" if effect is Effect.UNKNOWN else ", and would do so only once")
    for tree in reached:
        if tree not in given and (changed := dataflow.changed_by_calling(tree)):
            name = getattr(tree, "name", "a function")
            return f"{name} changes {min(x.name for x in changed)}, and would do so only once"
    if not trusts_unknown and (mutation := _outer_mutation(dataflow, given, owned)):
        return f"line {mutation.node.lineno} changes {ast.unparse(mutation.target)} in place, and would do so only once"
    return ""


def is_pure(dataflow: Dataflow, code: Sequence[ast.AST]) -> bool:
    """Return whether code calls nothing with an effect, and keeps no state. It may change the objects that it reads."""
    program, reached = dataflow.program, dataflow.reach(code)
    for node, _ in effects_in(dataflow, code):
        if not _draws_from_own_generator(dataflow, node, [program.function_of(node)]):
            return False
    for node in walk(reached, ast.expr):
        is_default = isinstance(program.parents[node], ast.arguments)
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.NamedExpr) or is_call_of(node, "next"):
            return False
        if (is_default and isinstance(node, ast.List | ast.Dict | ast.Set | ast.Call)) or is_call_of(node, *_CACHES):
            return False
    return not any(map(dataflow.changed_by_calling, reached[len(code) :]))


def jumps(trees: Iterable[ast.AST]) -> bool:
    """Return whether code may leave a loop's body before its end, other than by an error."""
    kinds = ast.Break | ast.Continue | ast.Return | ast.Yield | ast.YieldFrom
    return any(isinstance(node, kinds) for tree in trees for node in ast.walk(tree))
