"""The arguments of a jitted function keep one dtype and length, so that it is compiled only once.

A state that starts as a real array and comes back complex from the first step makes JAX compile the step twice. The
rule converts it before the first step. It does the same for Python numbers, integers and single precision. A last
batch of a `vmap` that is shorter than the others is padded, and the extra results are dropped. Where rows are
averaged or otherwise combined, padding would change the result, and the place is only reported.

Proved from the source: the back end is always JAX. Rows are padded only under a `vmap` that takes them one by one. A
real value is made complex only in a script that reads no arguments or files, and takes no gradient, root or logarithm
of it.

Checked when the script runs: a batch that is not short, and a tree with other leaves, are passed on as they are. A
dtype is only ever widened.
"""

import ast
import json
from dataclasses import dataclass

from ....probes.harness.protocol import CallFacts
from ...analysis.dataflow import dataflow_of
from ...analysis.jit_sites import (
    calls_of,
    function_under,
    jits_in,
    layers_under,
    static_keywords,
    static_parameters,
    uses_of,
)
from ...analysis.library_model import has_inputs
from ...analysis.program import Program, arguments_of, has_plain_arguments, is_call_of, last_name, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

_KINDS = ("bool", "int", "float", "complex")
# These treat a complex number otherwise than the real one that it equals.
_SENSITIVE = ("grad", "value_and_grad", "vvag", "jacfwd", "jacrev", "vjp", "sqrt", "log", "power", "arccos", "arcsin")


@dataclass(frozen=True)
class _Leaf:
    dtype: str
    shape: tuple[int, ...]
    is_weak: bool

    @property
    def kind(self) -> int:
        return next((rank for rank, name in enumerate(_KINDS) if name in self.dtype), -1)

    def fits_into(self, other: "_Leaf") -> bool:
        bits = [int("0" + "".join(filter(str.isdigit, x.dtype))) // (1 + (x.kind == 3)) for x in (self, other)]
        is_narrower = self.is_weak or other.is_weak or self.kind < 2 <= other.kind or bits[0] <= bits[1]
        return 0 <= self.kind <= other.kind and is_narrower


def _leaves(signature: str) -> list[_Leaf]:
    parts = (text.partition("[") for text in signature.split())
    return [
        _Leaf(x.removeprefix("weak_"), tuple(json.loads("[" + rest)), x.startswith("weak_")) for x, _, rest in parts
    ]


def _signatures(calls: list[CallFacts]) -> dict[str, list[list[_Leaf]]]:
    """Return the signatures of each argument that had several; the last is that of the busiest steady state."""
    seen: dict[str, list[str]] = {}
    for facts in sorted(calls, key=lambda x: x.calls):
        for key, argument in facts.arguments.items():
            seen[key] = [*(x for x in seen.get(key, []) if x not in argument.types), *argument.types]
    return {key: list(map(_leaves, types)) for key, types in seen.items() if len(types) > 1}


def _mapped(jit: ast.expr, evidence: Evidence, count: int) -> tuple[int, ...]:
    """Return the positions of the arguments whose rows a vmap right under the jit takes one by one."""
    layer = layers_under(jit, evidence.dataflow)[0]
    if not (isinstance(layer, ast.Call) and is_call_of(layer, "vmap") and len(layer.args) + len(layer.keywords) <= 2):
        return ()
    is_jax = evidence.program.qualified(layer.func) == "jax.vmap"
    options = [*layer.args[1:], *(x.value for x in layer.keywords)] or [ast.Constant(0)]
    listed = getattr(options[0], "elts", options * (count if is_jax else 1))
    if not all(isinstance(x, ast.Constant) for x in listed) or any(
        x.arg not in ("in_axes", "vectorized_argnums") for x in layer.keywords
    ):
        return ()
    axes = [getattr(x, "value", None) for x in listed]
    if is_jax:
        return tuple(index for index, axis in enumerate(axes) if axis == 0) if set(axes) <= {0, None} else ()
    return tuple(index for index in range(count) if index in axes)


def _pad(patch: Patch, evidence: Evidence, jit: ast.expr, ragged: dict[str, list[list[_Leaf]]]) -> None:
    calls = [x for x in calls_of(jit, evidence) if has_plain_arguments(x) and not x.keywords]
    mapped = _mapped(jit, evidence, len(calls[0].args)) if calls else ()
    rows = [{tuple(leaf.shape[1:] for leaf in x) for x in signatures} for signatures in ragged.values()]
    if not set(ragged) <= set(map(str, mapped)) or any(len(shapes) > 1 for shapes in rows):
        raise Declined(
            f"each new shape of argument {', '.join(ragged)} is compiled anew, and filling it up could change the "
            "result; choose a batch size that divides the data, or fill up and weigh the added rows with zero"
        )
    size = max(x[0].shape[0] for signatures in ragged.values() for x in signatures)
    helper = patch.inline("pad_batch")
    for call in (x for x in calls if len(x.args) == len(calls[0].args)):
        patch.replace(call.func, f"{helper}({patch.source.code(call.func)}, {mapped}, {size})")


def _widen(patch: Patch, evidence: Evidence, jit: ast.expr, changing: dict[str, list[list[_Leaf]]]) -> None:
    reached = walk(evidence.dataflow.reach([evidence.program.statement_of(jit)]), ast.expr)
    helper = ""
    for key, (*earlier, final) in changing.items():
        pairs = [pair for signature in earlier for pair in zip(signature, final, strict=True)]
        if not all(old == new or old.fits_into(new) for old, new in pairs):
            raise Declined(f"argument {key} changes to a narrower dtype, and is compiled anew; give it one dtype")
        may_differ = has_inputs(evidence.program) or any(last_name(x) in _SENSITIVE for x in reached)
        if may_differ and any(old.kind < new.kind == 3 for old, new in pairs):
            raise Declined(f"argument {key} starts real and turns complex, and is compiled anew; give it one dtype")
        dtypes = [
            None if leaf.is_weak or all(x[index] == leaf for x in earlier) else leaf.dtype
            for index, leaf in enumerate(final)
        ]
        for value in filter(None, (arguments_of(call).get(key) for call in calls_of(jit, evidence))):
            code = patch.source.code(value)
            if any(dtypes) and not is_call_of(value, "widened"):
                helper = helper or patch.inline("widen_dtypes")
                patch.replace(value, f"{helper}({code}, {json.dumps(dtypes)[1:-1].replace('null', 'None')})")
            elif [(leaf.kind, leaf.shape) for leaf in final] == [(2, ())] and all(old.is_weak for old, _ in pairs):
                patch.replace(value, f"1.0 * {code if isinstance(value, ast.Name | ast.Constant) else f'({code})'}")


def find(program: Program) -> list[ast.expr]:
    """Return each jit that a loop hands a slice, or a variable whose first value is made elsewhere than the rest."""
    dataflow = dataflow_of(program)

    def may_change(argument: ast.expr, loop: ast.AST) -> bool:
        bindings = dataflow.bindings.get(dataflow.variable_of(argument) or Variable(None, ""), [])
        inside = [program.statement_of(x) for x in bindings if program.contains(loop, x)]
        return bool(walk([argument, *inside], ast.Slice)) or 0 < len(inside) < len(bindings) or loop in inside

    def is_unsteady(call: ast.AST) -> bool:
        arguments = arguments_of(call).values() if isinstance(call, ast.Call) else []
        return any(may_change(x, loop) for x in arguments for loop in program.loops_around(call))

    return [x for x in jits_in(program) if any(is_unsteady(program.parents[use]) for use in uses_of(x, dataflow))]


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, calls = evidence.program, calls_of(jit, evidence)
    function = function_under(jit, evidence.dataflow)
    if static_keywords(jit) and not function:
        return []
    names = [x.arg for x in function.args.args] if function else []
    static = static_parameters(jit, names)
    static |= {str(index) for index, name in enumerate(names) if name in static}
    changing = {key: x for key, x in _signatures(list(calls.values())).items() if key not in static}
    if not changing or evidence.jit(jit.lineno) or not all(map(has_plain_arguments, calls)):
        return []
    ragged = {key: x for key, x in changing.items() if len({tuple(leaf.shape for leaf in y) for y in x}) > 1}
    first = min(calls, key=lambda call: call.lineno)
    patch = Patch(program, first)
    if ragged:
        _pad(patch, evidence, jit, ragged)
    else:
        _widen(patch, evidence, jit, changing)
    if not patch.edits:
        return []
    what, name = "shape" if ragged else "dtype", ast.unparse(first.func)
    comment = f"# The arguments of {name} keep one {what}, so that it is compiled once."
    patch.insert_before(program.statement_of(first), comment)
    stagings, saved = sum(x.stagings for x in calls.values()), max(map(len, (ragged or changing).values())) - 1
    saving = EstimatedSaving(sum(x.staging_seconds for x in calls.values()) * saved / max(stagings, saved + 1))
    return [Proposal.of(patch, first, f"the arguments of {name} keep one {what}", comment, saving)]


RULE = Rule(
    name="stable_arguments",
    summary="Keep the shapes and dtypes of a jit's arguments the same.",
    tradeoff="A filled-up batch computes rows that are thrown away.",
    find=find,
    rewrite=rewrite,
)
