"""A large `vmap` or `vvag` of plain circuits runs in chunks, one after another, inside the same jit.

Under vmap each gate goes through the states of the whole batch, and a gradient keeps all of them for every gate. The
states of a chunk fit into the processor's cache, and memory no longer grows with the batch. The helper is pasted into
the script, which needs nothing of tc-optimize. The native engine divides its batches by itself.

Proved from the source: the back end is always JAX, the function calls only what is known to be free of side effects,
and the batch runs along the first axis of the same arguments in every run.

Checked when the script runs: the call is being compiled, and has at least two chunks. Otherwise the vmap runs as it is.
"""

import ast

from ...analysis.dataflow import dataflow_of
from ...analysis.effects import side_effect
from ...analysis.library_model import BATCHING
from ...analysis.program import Program, arguments_of, has_plain_arguments, is_call_of
from ...declined import Declined
from ...editing.patch import Patch
from ...editing.replace_circuit_class import compiled_circuits
from ...profile_view import Evidence
from ...rule import Proposal, Rule

# The states of a chunk, with those that a few gates write, fit into the cache.
CHUNK_AMPLITUDES = 2**16
FEWEST_CHUNKS = 8
# The fractions of the steady state and of the peak memory that chunks can save.
STEADY_FRACTION = 0.4
MEMORY_FRACTION = 0.7
# With `in_axes=0`, all arguments are batched, and no function has more than this.
MOST_ARGUMENTS = 256


def find(program: Program) -> list[ast.Call]:
    calls = [x for x in program.calls(*BATCHING) if x.args and has_plain_arguments(x)]
    whole = [x for x in calls if not is_call_of(program.parents[x], "vmap_in_chunks")]
    return [call for call in whole if dataflow_of(program).builds_circuit(call.args[:1])]


def _literal(given: dict[str, ast.expr], position: int, name: str) -> object:
    """Take an option out of the arguments. Each of them is 0 by default."""
    node = given.pop(str(position), None) or given.pop(name, None)
    try:
        return ast.literal_eval(node) if node else 0
    except ValueError:
        raise Declined(f"{name} is not written out") from None


def _options(program: Program, call: ast.Call) -> tuple[str, str]:
    """Return the code for the positions of the batched arguments, and for those of a gradient."""
    given, gradient = arguments_of(call), ""
    del given["0"]
    if program.qualified(call.func).startswith("jax."):
        axes = _literal(given, 1, "in_axes")
        if axes != 0 and not (isinstance(axes, tuple | list) and all(x in (0, None) for x in axes)):
            raise Declined("the batch does not run along the first axis")
        listed = enumerate(axes) if isinstance(axes, tuple | list) else None
        positions = str([at for at, x in listed if x == 0]) if listed else f"range({MOST_ARGUMENTS})"
    else:
        is_gradient = not is_call_of(call, "vmap")
        gradient = f", argnums={_literal(given, 1, 'argnums')}" if is_gradient else ""
        batched = _literal(given, 1 + is_gradient, "vectorized_argnums")
        positions = str(list(batched) if isinstance(batched, tuple | list) else [batched])
        given.pop("has_aux", None)
    if given:
        raise Declined("the vmap has further options")
    return positions, gradient


def rewrite(call: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, circuits = evidence.program, evidence.record.circuits
    size = max(1, CHUNK_AMPLITUDES >> circuits.qubits)
    inner = evidence.calls_in(ast.Module(evidence.dataflow.reach(call.args[:1]), []))  # type: ignore[arg-type]
    staged = [facts for facts in inner if facts.gates > facts.eager_gates]
    if circuits.batch < FEWEST_CHUNKS * size or not staged or compiled_circuits(program):
        return []
    if not (
        program.qualified(call.func).startswith("jax.")
        or evidence.dataflow.is_backend(getattr(call.func, "value", call))
    ):
        return []
    if problem := side_effect(evidence.dataflow, call.args[:1]):
        raise Declined(problem)
    (positions, gradient), patch = _options(program, call), Patch(program, call)
    patch.replace(call, f"{patch.inline('vmap_in_chunks')}({patch.source.code(call)}, {positions}, {size}{gradient})")
    comment = f"# The batch is computed {size} members at a time, so that their states stay in the cache."
    patch.insert_before(program.statement_of(call), comment)
    saving = evidence.cost_behind(staged).times(0, STEADY_FRACTION, MEMORY_FRACTION)
    return [Proposal.of(patch, call, f"the batch of {circuits.batch} runs in chunks of {size}", comment, saving)]


RULE = Rule(
    name="chunk_vmap",
    summary="Run a large vmap of plain circuits in chunks.",
    tradeoff="A gradient around the vmap computes each chunk twice, and a GPU may prefer the whole batch.",
    find=find,
    rewrite=rewrite,
)
