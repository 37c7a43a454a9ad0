"""How a script names its back end, that back end's transforms, and TensorFlow or PyTorch themselves."""

import ast

from .program import Function, Program, is_call_of, last_name, walk
from .variables import Variables, wraps

PACKAGES = {"tensorflow": ("tensorflow", "keras"), "pytorch": ("torch",)}
GRADIENTS = frozenset("grad value_and_grad vvag vectorized_value_and_grad jacfwd jacrev jacbwd hessian".split())
BATCHING = frozenset(["vmap", "vvag", "vectorized_value_and_grad"])
_TRANSFORMS = GRADIENTS | BATCHING | {"jit"}
# With these, the framework's own differentiation passes through whatever the script calls.
_AUTODIFF = frozenset("GradientTape backward autograd KerasLayer Layer Lambda".split())


def settings(program: Program) -> list[ast.Call]:
    """The calls that choose a back end."""
    choosers = ("set_backend", "runtime_backend", "set_function_backend")
    return [call for call in program.own(ast.Call) if is_call_of(call, *choosers)]


def is_framework(program: Program, node: ast.AST) -> bool:
    return program.qualified(node).partition(".")[0] in ("tensorflow", "keras", "torch")


def differentiates(program: Program) -> ast.Attribute | None:
    return next((node for node in program.own(ast.Attribute) if node.attr in _AUTODIFF), None)


def is_handle(variables: Variables, node: ast.AST) -> bool:
    """`K` or `tc.backend`."""
    program = variables.program
    if program.qualified(node) == "tensorcircuit.backend":
        return True
    variable = variables.of(node) if isinstance(node, ast.Name | ast.Attribute) else None
    values = (
        [getattr(program.parents[x], "value", None) for x in variables.bindings.get(variable, [])] if variable else []
    )
    return any(x and (is_call_of(x, "set_backend") or program.qualified(x) == "tensorcircuit.backend") for x in values)


def method_of(variables: Variables, node: ast.AST) -> str:
    """`real` of `K.real`."""
    return node.attr if isinstance(node, ast.Attribute) and is_handle(variables, node.value) else ""


def transform_of(variables: Variables, node: ast.AST) -> str:
    """`jit` of `K.jit`, `K.jit(f)`, `partial(K.jit, ...)` and `tf.function`."""
    if isinstance(node, ast.Call):
        node = node.args[0] if is_call_of(node, "partial") and node.args else node.func
    if variables.program.qualified(node) == "tensorflow.function":
        return "jit"
    return name if (name := method_of(variables, node)) in _TRANSFORMS else ""


def transformed(variables: Variables) -> list[ast.Call | ast.FunctionDef]:
    """The outermost transforms, and the functions that are decorated with one."""
    program, found = variables.program, list[ast.Call | ast.FunctionDef]()
    for node in program.own(ast.AST):
        if isinstance(node, ast.FunctionDef) and any(transform_of(variables, x) for x in node.decorator_list):
            found.append(node)
        elif isinstance(node, ast.Call) and node.args and transform_of(variables, node):
            outer = program.parents[node]
            is_inner = isinstance(outer, ast.Call) and transform_of(variables, outer) and node in outer.args
            if not is_inner and node not in getattr(outer, "decorator_list", []):
                found.append(node)
    return found


def chain(variables: Variables, callee: ast.AST, seen: tuple[ast.AST, ...] = ()) -> list[ast.AST]:
    """What a call passes through, down to the functions that receive its arguments."""
    if callee in seen:
        return []
    if isinstance(callee, Function):
        return [callee]
    if isinstance(callee, ast.Call):
        inner = list[ast.AST](callee.args[:1] if wraps(callee) or transform_of(variables, callee) else [])
    else:
        variable = variables.of(callee)
        inner = variables.definitions(variable) if variable else []
    return [callee, *(x for node in inner for x in chain(variables, node, (*seen, callee)))]


def builds_circuit(variables: Variables, node: ast.AST) -> bool:
    return any(last_name(call.func).endswith("Circuit") for call in walk(variables.reach([node]), ast.Call))
