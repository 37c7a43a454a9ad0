"""A circuit or a state that is computed twice in a row, at different places, is computed once.

The function gives its last result again while its arguments, and everything else that it reads, have the same
value; that is checked on each call. A circuit is shared only among places that do no more than measure it, and they
then share its state too.

Proved from the source: all that it calls is known to be free of side effects, and all that it reads can be named.

Checked when the script runs: everything that the code reads has the same value, and so have the back end and the
dtype. The code runs each time if a value cannot be compared, if it changes its inputs, or if it draws from a global
generator.
"""

import ast
from collections import defaultdict

from ....probes.harness.observers.calls import EXAMINED_CALLS
from ....probes.harness.source_spans import dotted
from ...analysis.cache_inputs import cache_inputs, is_only_measured
from ...analysis.dataflow import dataflow_of
from ...analysis.effects import is_pure
from ...analysis.loop_invariants import Invariants
from ...analysis.program import Program, is_call_of, last_name
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule

# Methods of a circuit that contract it anew each time.
_CONTRACTIONS = ("state", "wavefunction", "probability", "matrix")


def _groups(program: Program) -> list[list[ast.Call]]:
    """Return the calls of each costly function that is called in several places."""
    analysis, groups = Invariants.of(program), defaultdict(list)
    builders = {x.name: x for x in program.tree.body if isinstance(x, ast.FunctionDef)}
    for call in program.own(ast.Call):
        if is_call_of(call, *_CONTRACTIONS) and isinstance(call.func, ast.Attribute) and dotted(call.func.value):
            groups[f".{call.func.attr}"].append(call)
        elif isinstance(call.func, ast.Name) and analysis.dataflow.definitions(
            analysis.dataflow.resolve(call.func.id, call)
        ) == [builders.get(call.func.id)]:
            groups[call.func.id].append(call)
    several = [calls for calls in groups.values() if len(calls) > 1 and analysis.is_costly(calls[0])]
    return [calls for calls in several if is_pure(analysis.dataflow, [calls[0].func])]


def find(program: Program) -> list[ast.Call]:
    """Return the first of each group of calls that are spelled alike, or that build a circuit."""
    dataflow = dataflow_of(program)

    def spelling(call: ast.Call) -> object:
        return ast.unparse(call), isinstance(call.func, ast.Attribute) and program.function_of(call)

    return [x[0] for x in _groups(program) if len(set(map(spelling, x))) < len(x) or dataflow.is_circuit(x[0])]


def _saving(call: ast.Call, evidence: Evidence, is_circuit: bool) -> EstimatedSaving:
    facts = evidence.call(call)
    if facts is None or not facts.repeats:
        return EstimatedSaving()
    fraction = facts.repeats / min(facts.calls, EXAMINED_CALLS)
    if facts.direct_calls:
        # The contraction of a circuit is charged to its first measurement, and takes about as long as its gates.
        return cost(facts).times(0, fraction * (1 + is_circuit))
    drivers = evidence.drivers([facts])
    fraction *= min(1.0, facts.gates / max(1, sum(x.gates for x in drivers)) or 0.3)
    return evidence.cost_behind([facts]).times(fraction, fraction)


def rewrite(first: ast.Call, evidence: Evidence) -> list[Proposal]:
    program, dataflow = evidence.program, evidence.dataflow
    calls = {x: facts for group in _groups(program) if first in group for x in group if (facts := evidence.call(x))}
    is_circuit = any(x.result and x.result.name == "circuit" for x in calls.values())
    is_method = isinstance(first.func, ast.Attribute)
    if not any(x.repeats for x in calls.values()) or evidence.record.circuits.backend in ("tensorflow", "pytorch"):
        return []
    if is_method:  # other circuits keep their state themselves, or cannot be compared
        shared = [x for x, facts in calls.items() if facts.receiver and facts.receiver.detail.startswith("Circuit ")]
    else:
        shared = [x for x in calls if not is_circuit or is_only_measured(dataflow, x)]
    if len(shared) < 2:
        if is_circuit:
            raise Declined("the circuit is built twice, and may get further gates")
        return []
    patch = Patch(program, first)
    helper, name = patch.runtime("reusing"), last_name(first.func)
    for call in shared:
        reads = [] if is_method else cache_inputs(dataflow, [call.func], call)
        arguments = [patch.source.code(call.func), *reads, *(["share_circuits=True"] if is_circuit else [])]
        patch.replace(call.func, f"{helper}({', '.join(arguments)})")
    comment = f"# {name} gives its last result again while its inputs stay the same."
    patch.insert_before(program.statement_of(shared[0]), comment)
    saving = sum((_saving(call, evidence, is_circuit) for call in shared), EstimatedSaving())
    return [Proposal.of(patch, first, f"what {name} computes twice is computed once", comment, saving)]


RULE = Rule(
    name="compute_once",
    summary="Compute once a circuit or a state that is computed twice.",
    tradeoff="The last result stays in memory, and the arguments are compared on each call.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    saves_set_up=True,
)
