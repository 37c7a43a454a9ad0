"""A loop over equal layers becomes `jax.lax.scan` over the state.

Under jit, a Python loop is unrolled, and XLA compiles every layer. A scan compiles one. The profile
must show that each trip applies the same gates to the same qubits. The variant `checkpoint`
recomputes each layer in the backward pass to save memory, and `unroll` compiles two layers at a
time, which can run faster.
"""

import ast

from ..probes.harness.records import Kind, LoopFacts
from ..probes.harness.sites import dotted
from .effects import jumps, side_effect
from .evidence import Evidence
from .patch import Declined, Patch
from .program import Program, is_call_of, position, walk
from .rule import Proposal, Rule
from .scan_body import ScanBody
from .variables import Variable

# The state is dense. Wider circuits are contracted as networks, and never held as a state.
MOST_QUBITS = 26
# Variant, and the shares of staging, steady state and memory that it might save.
VARIANTS = {"": (0.9, 0.0, 0.2), "unroll": (0.0, 0.2, 0.0), "checkpoint": (0.0, 0.0, 0.7)}


def find(program: Program) -> list[ast.For]:
    """Loops in functions; only the profile tells whether their trips are equal layers."""
    loops = [loop for loop in program.own(ast.For) if not loop.orelse and walk(loop.body, ast.Call)]
    return [loop for loop in loops if program.function_of(loop) is not program.tree]


def _circuit(loop: ast.For, facts: LoopFacts, evidence: Evidence) -> str | None:
    names = [name for name, kind in facts.variables.items() if kind.name == "circuit"]
    if len(names) != 1 or "." in names[0]:
        return None
    kind, width = facts.variables[names[0]].detail.split()
    variables, function = evidence.variables, evidence.program.function_of(loop)
    bindings = variables.bindings[variables.resolve(names[0], loop)]
    if kind != "Circuit" or int(width) > MOST_QUBITS or not any(position(x) < position(loop) for x in bindings):
        return None
    returned = any(dotted(x.value) == names[0] for x in walk(function, ast.Return) if x.value)
    if variables.resolve(names[0], loop).scope is not function or (isinstance(bindings[0], ast.arg) and not returned):
        raise Declined(f"the circuit {names[0]} belongs to the caller")
    return names[0]


def _scanned(patch: Patch, head: ast.expr, facts: LoopFacts) -> str:
    """The loop's iterable, as arrays to scan over."""
    jnp, arguments = patch.module("jax.numpy"), getattr(head, "args", [])
    if is_call_of(head, "range"):
        return f"{jnp}.arange({', '.join(map(patch.source.code, arguments))})"
    if is_call_of(head, "zip"):
        return f"({', '.join(_scanned(patch, argument, facts) for argument in arguments)})"
    if is_call_of(head, "enumerate") and len(arguments) == 1 and not is_call_of(arguments[0], "zip"):
        return f"({jnp}.arange(len({patch.source.code(arguments[0])})), {_scanned(patch, arguments[0], facts)})"
    kind = facts.variables.get(dotted(head) or "", Kind("array"))
    if kind.name not in ("array", "numpy", "sequence"):
        raise Declined(f"{dotted(head)} is no array to scan over")
    return patch.source.code(head) if kind.name == "array" else f"{jnp}.asarray({patch.source.code(head)})"


def _carried(loop: ast.For, evidence: Evidence, facts: LoopFacts, circuit: str) -> list[Variable]:
    """The running counters: what the body binds and was bound before it."""
    program, variables = evidence.program, evidence.variables
    function, inner = program.function_of(loop), set(ast.walk(loop))
    counters = []
    for variable in sorted(variables.written_by([loop]), key=lambda variable: variable.name):
        uses = [x for x in walk(function, ast.Name) if variables.of(x) == variable]
        first, after = (
            next(x for x in uses if x in inner),
            [x for x in uses if x not in inner and x.lineno > loop.lineno],
        )
        parent = program.statement_of(first)
        is_read = isinstance(first.ctx, ast.Load) or isinstance(parent, ast.AugAssign)
        is_read |= isinstance(parent, ast.Assign) and variable in variables.read_by([parent.value])
        if variable.name != circuit and (
            is_read or (after and isinstance(after[0].ctx, ast.Load) and not _is_own(program, after[0], uses))
        ):
            if not is_read or facts.variables.get(variable.name) != Kind("int"):
                raise Declined(f"the loop also changes {variable.name}")
            counters.append(variable)
    return counters


def _is_own(program: Program, use: ast.Name, uses: list[ast.Name]) -> bool:
    """Whether the same statement binds the name first, as a comprehension does."""
    return any(isinstance(x.ctx, ast.Store) and program.statement_of(x) is program.statement_of(use) for x in uses)


def rewrite(loop: ast.For, evidence: Evidence) -> list[Proposal]:
    program, facts = evidence.program, evidence.loop(loop.iter)
    if (
        facts is None
        or not facts.gates
        or (facts.total or 0) < 2
        or not (facts.staged or facts.traced or facts.entries > 1)
    ):
        return []
    # Loops over qubits are not uniform, and are no layers.
    circuit = _circuit(loop, facts, evidence) if facts.uniform else None
    if circuit is None or any(x.scope is None for x in evidence.variables.written_by([loop])):
        return []
    if problem := side_effect(evidence.variables, loop.body) or "the loop can end early" * jumps(loop.body):
        raise Declined(problem)
    carried = _carried(loop, evidence, facts, circuit)
    drivers = evidence.drivers(evidence.calls_in(loop))
    share = min(1.0, facts.gates / max(1, sum(x.gates for x in drivers))) * (1 - 1 / (facts.total or 1))
    cost = evidence.cost_behind(evidence.calls_in(loop))
    proposals = []
    for variant, (staging, steady, memory) in VARIANTS.items():
        patch = Patch(program, loop)
        comment = "# One layer is compiled and scanned over, instead of every layer."
        patch.replace_statement(loop, f"{comment}\n{_scan(patch, loop, facts, evidence, circuit, carried, variant)}")
        stake = cost.times(staging * share * facts.staged, steady * share * facts.staged, memory * facts.staged)
        change = f"the loop over {facts.total} layers becomes a scan" + f", with {variant}" * bool(variant)
        proposals.append(Proposal.of(patch, loop, change, comment, stake, variant))
    return proposals


def _scan(
    patch: Patch,
    loop: ast.For,
    facts: LoopFacts,
    evidence: Evidence,
    circuit: str,
    carried: list[Variable],
    variant: str,
) -> str:
    source, jax, tc = patch.source, patch.module("jax"), patch.module("tensorcircuit")
    edits = ScanBody(loop, evidence, carried).indexing(patch, facts)
    name, state, width = patch.fresh("apply_layer"), patch.fresh("psi"), patch.fresh("qubits")
    counters = "".join(f", {variable.name}" for variable in carried)
    carry, start = (f"({text}{counters})" if carried else text for text in (state, f"{circuit}.state()"))
    first = patch.fresh("carry") if carried else state
    second = loop.target.id if isinstance(loop.target, ast.Name) else patch.fresh("layer")
    step = patch.function(
        f"@{jax}.checkpoint\n" * (variant == "checkpoint") + f"def {name}({first}, {second}):",
        f"{state}{counters} = {first}" * bool(carried),
        f"{source.code(loop.target)} = {second}" * (not isinstance(loop.target, ast.Name)),
        f"{circuit} = {tc}.Circuit({width}, inputs={state})",
        source.block(loop.body, edits),
        f"return {start}, None",
    )
    unroll = ", unroll=2" * (variant == "unroll")
    return (
        f'{width} = {circuit}.circuit_param["nqubits"]\n\n{step}\n\n'
        + f"{carry} = {jax}.lax.scan({name}, {start}, {_scanned(patch, loop.iter, facts)}{unroll})[0]\n"
        + f"{circuit} = {tc}.Circuit({width}, inputs={state})"
    )


RULE = Rule(
    name="scan_layers",
    summary="Scan over equal layers instead of unrolling them.",
    tradeoff="XLA cannot fuse across layers, so each call may be slower, above all on a GPU.",
    find=find,
    rewrite=rewrite,
    variants=("unroll", "checkpoint"),
    enablers=("jit", "step_jit"),
)
