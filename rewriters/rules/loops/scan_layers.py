"""A loop over equal layers becomes `jax.lax.scan` over the state.

Under jit, a Python loop is unrolled, and XLA compiles every layer. A scan compiles one. It is proposed where each
iteration applied the same gates to the same qubits. The variant `checkpoint` recomputes each layer in the backward
pass to save memory, and `unroll` compiles two layers at a time, which can run faster.

Proved from the source: the body calls only what is known to be free of side effects, and changes only the circuit
and counters. The circuit has no second name, and nothing in the script counts, draws, inverts or appends its gates.

Checked when the script runs: the back end is JAX; the circuit is a plain `Circuit` of at most 26 qubits that
truncates nothing; JAX can trace the layers as one; and integers neither overflow nor reach past an array. Otherwise
the original loop runs, which stays in the script as the other branch.
"""

import ast

from ....probes.harness.protocol import Kind, LoopFacts
from ....probes.harness.source_spans import dotted
from ...analysis.gate_calls import check_gates_unread
from ...analysis.program import Program, is_call_of, position, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import Evidence
from ...rule import Proposal, Rule
from ._scan_body import ScanBody, check_body

# The state is dense. Wider circuits are contracted as networks, and never held as a state.
MOST_QUBITS = 26
# These go by a circuit's gates or its network, and not by its state alone.
_WHOLE_CIRCUIT = (
    "matrix",
    "get_quoperator",
    "quoperator",
    "append",
    "prepend",
    "replace_inputs",
    "initial_mapping",
    "enable_lightcone",
)
# Variant, and the fractions of staging, steady state and memory that it might save.
VARIANTS = {"": (0.9, 0.0, 0.2), "unroll": (0.0, 0.2, 0.0), "checkpoint": (0.0, 0.0, 0.7)}


def find(program: Program) -> list[ast.For]:
    """Return the loops in functions; only the profile tells whether their iterations are equal layers."""
    loops = [loop for loop in program.own(ast.For) if not loop.orelse and walk(loop.body, ast.Call)]
    return [loop for loop in loops if program.function_of(loop) is not program.tree]


def _circuit(loop: ast.For, facts: LoopFacts, evidence: Evidence) -> str | None:
    names = [name for name, kind in facts.variables.items() if kind.name == "circuit"]
    if len(names) != 1 or "." in names[0]:
        return None
    kind, width = facts.variables[names[0]].detail.split()
    dataflow, function = evidence.dataflow, evidence.program.function_of(loop)
    bindings = dataflow.bindings[dataflow.resolve(names[0], loop)]
    if kind != "Circuit" or int(width) > MOST_QUBITS or not any(position(x) < position(loop) for x in bindings):
        return None
    returned = any(dotted(x.value) == names[0] for x in walk(function, ast.Return) if x.value)
    if dataflow.resolve(names[0], loop).scope is not function or (isinstance(bindings[0], ast.arg) and not returned):
        raise Declined(f"the circuit {names[0]} belongs to the caller")
    return names[0]


def _sequences(head: ast.expr) -> tuple[list[ast.expr], bool]:
    """Return the sequences that a loop goes through side by side, and whether it numbers their items."""
    match head:
        case ast.Call(ast.Name("enumerate"), [sequence], []) if not is_call_of(sequence, "zip"):
            return [sequence], True
        case ast.Call(ast.Name("zip"), [_, _, *_] as sequences):
            return sequences, False
    return [head], False


def _check_replaceable(evidence: Evidence, loop: ast.For, circuit: ast.Name) -> None:
    """Decline if anything would notice that the circuit is replaced by one that starts from its state."""
    program, dataflow = evidence.program, evidence.dataflow
    check_gates_unread(evidence, _WHOLE_CIRCUIT)
    variable, function = dataflow.variable_of(circuit), program.function_of(loop)
    callers = (x for x in program.own(ast.Call) if function in dataflow.aliases.called_by(x))
    is_parameter = any(isinstance(x, ast.arg) for x in dataflow.assigned(variable))
    if is_parameter and any(isinstance(program.parents[x], ast.Expr) for x in callers):
        raise Declined(f"the circuit {circuit.id} belongs to the caller")
    for use in (x for x in dataflow.reads(variable) if position(x) < position(loop) or program.contains(loop, x)):
        parent = program.parents[use]
        is_argument = isinstance(parent, ast.Call | ast.keyword) and not is_call_of(parent, "append", "insert")
        is_called = isinstance(getattr(program.parents.get(parent), "func", None), ast.Attribute)
        is_read = isinstance(parent, ast.Attribute) and (is_called or parent.attr in ("_nqubits", "circuit_param"))
        if not (is_argument or is_read or isinstance(parent, ast.Compare | ast.Return)):
            raise Declined(f"line {use.lineno} gives the circuit a second name")


def _carried(loop: ast.For, evidence: Evidence, facts: LoopFacts, circuit: str) -> list[Variable]:
    """Return the running counters: the integers that the body advances and that were bound before it."""
    program, dataflow = evidence.program, evidence.dataflow
    function, inner = program.function_of(loop), set(ast.walk(loop))
    counters = []
    for variable in sorted(dataflow.written_by([loop]), key=lambda variable: variable.name):
        uses = [x for x in walk(function, ast.Name) if dataflow.variable_of(x) == variable]
        first, after = (
            next(x for x in uses if x in inner),
            [x for x in uses if x not in inner and x.lineno > loop.lineno],
        )
        parent = program.statement_of(first)
        is_read = isinstance(first.ctx, ast.Load) or isinstance(parent, ast.AugAssign)
        is_read |= isinstance(parent, ast.Assign) and variable in dataflow.read_by([parent.value])
        if variable.name != circuit and (
            is_read or (after and isinstance(after[0].ctx, ast.Load) and not _is_own(program, after[0], uses))
        ):
            if not is_read or facts.variables.get(variable.name) != Kind("int"):
                raise Declined(f"the loop also changes {variable.name}")
            counters.append(variable)
    return counters


def _is_own(program: Program, use: ast.Name, uses: list[ast.Name]) -> bool:
    """Return whether the statement of a use binds that name itself, as a comprehension does."""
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
    if circuit is None or any(x.scope is None for x in evidence.dataflow.written_by([loop])):
        return []
    uses = evidence.dataflow.reads(evidence.dataflow.resolve(circuit, loop))
    if not uses:
        return []
    check_body(evidence.dataflow, loop, uses[:1])
    _check_replaceable(evidence, loop, uses[0])
    carried = _carried(loop, evidence, facts, circuit)
    drivers = evidence.drivers(evidence.calls_in(loop))
    fraction = min(1.0, facts.gates / max(1, sum(x.gates for x in drivers))) * (1 - 1 / (facts.total or 1))
    cost = evidence.cost_behind(evidence.calls_in(loop))
    proposals = []
    for variant, (staging, steady, memory) in VARIANTS.items():
        patch = Patch(program, loop)
        comment = "# One layer is compiled and scanned over, instead of every layer."
        patch.replace_statement(loop, f"{comment}\n{_scan(patch, loop, facts, evidence, circuit, carried, variant)}")
        saving = cost.times(
            staging * fraction if facts.staged else 0.0,
            steady * fraction if facts.staged else 0.0,
            memory if facts.staged else 0.0,
        )
        change = f"the loop over {facts.total} layers becomes a scan" + (f", with {variant}" if variant else "")
        proposals.append(Proposal.of(patch, loop, change, comment, saving, variant))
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
    source, tc = patch.source, patch.module("tensorcircuit")
    edits = ScanBody(loop, evidence, carried).indexing(patch, facts)
    name, state, width = patch.fresh("apply_layer"), patch.fresh("psi"), patch.fresh("qubits")
    counters = "".join(f", {variable.name}" for variable in carried)
    item = loop.target.id if isinstance(loop.target, ast.Name) else patch.fresh("layer")
    decorator = f"@{patch.module('jax')}.checkpoint\n" if variant == "checkpoint" else ""
    from_state = f"{circuit} = {tc}.Circuit({width}, inputs={state})"
    layer = patch.function(
        f"{decorator}def {name}({state}, {item}{counters}):",
        "" if isinstance(loop.target, ast.Name) else f"{source.code(loop.target)} = {item}",
        from_state,
        patch.block(loop.body, edits),
        f"return {circuit}.state(){counters}",
    )
    sequences, is_numbered = _sequences(loop.iter)
    arguments = f"{name}, {circuit}, [{', '.join(map(source.code, sequences))}]{counters}"
    arguments += ", numbered=True" if is_numbered else ""
    arguments += ", unroll=2" if variant == "unroll" else ""
    result = patch.fresh("scanned") if carried else state
    return "\n".join(
        [
            f"{width} = {circuit}._nqubits\n\n{layer}\n",
            f"{result} = {patch.runtime('scan_layers')}({arguments})",
            patch.function(f"if {result} is not None:", f"{state}{counters} = {result}" if carried else "", from_state),
            patch.function("else:", patch.block([loop])),
        ]
    )


RULE = Rule(
    name="scan_layers",
    summary="Scan over equal layers instead of unrolling them.",
    tradeoff="XLA cannot fuse across layers, so each call may be slower, above all on a GPU.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
    variants=("unroll", "checkpoint"),
    enablers=("jit", "step_jit"),
)
