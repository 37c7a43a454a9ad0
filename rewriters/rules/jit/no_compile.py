"""Work that takes longer to compile than to do is done on NumPy.

- `script`: the back end becomes NumPy, where nothing in the script needs JAX.
- `jit`: a jit that runs only a few times gives way to the helper `on_numpy`.
- `calls`: set-up and read-out without jit, where JAX compiles each operation, go through `on_numpy`.

`on_numpy` runs a function on the NumPy back end, and converts its results to JAX arrays. Code is left alone if it
differentiates, draws from the back end's generator, or would change an array in place on NumPy.

Proved from the source: no branch uses what only JAX has. A function loses its jit only if all that it calls is known
to be free of side effects, and nothing that it reads can change, since under jit an effect happens once and a changed
value goes unnoticed.

Checked when the script runs: `on_numpy` runs the function unchanged under jit, grad or vmap, and on another back end.
"""

import ast
import dataclasses
import sys
from collections.abc import Iterator

from ....probes.harness.protocol import STAGING_PHASES, CallFacts
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import effects_in
from ...analysis.library_effects import Effect
from ...analysis.library_model import BACKEND_SETTERS, is_jit
from ...analysis.program import Program, is_call_of, last_name, position, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...editing.replace_circuit_class import circuit_calls
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ...source_text import Edit
from ..simulation.light_cone import SPREAD
from ._numpy_portability import numpy_fault, unjitting_fault

# Seconds on NumPy for each gate, and for each gate and amplitude: in TensorCircuit, and in the runtime's circuits.
STOCK_SECONDS = 8e-4, 8e-9
RUNTIME_SECONDS = 5e-5, 5e-9
# The estimate is rough, so compiling must take this many times as long.
MARGIN = 2
# A call that stages for less is not worth an edit.
LEAST_STAGING_SECONDS = 0.1
# A few operations stay on JAX, such as those that are spelled with jax.numpy.
STAGING_FRACTION = 0.9

_LIBRARY = (
    "PauliStringSum2COO PauliStringSum2Dense heisenberg_hamiltonian reduced_density_matrix entanglement_entropy "
    "entropy renyi_entropy mutual_information entanglement_negativity fidelity trace_distance"
).split()
_PORTABLE = {"numpy", "scipy", "tensorcircuit", "matplotlib", "networkx", "pandas", "tqdm", *sys.stdlib_module_names}


def _jits(program: Program) -> dict[ast.expr, ast.FunctionDef | ast.expr]:
    """Return each jit decorator or call, with the function that it compiles."""
    found: dict[ast.expr, ast.FunctionDef | ast.expr] = {
        x: function for function in program.own(ast.FunctionDef) for x in function.decorator_list if is_jit(program, x)
    }
    return found | {call: call.args[0] for call in program.own(ast.Call) if call.args and is_jit(program, call.func)}


def _choices_of_jax(program: Program) -> list[ast.Call]:
    calls = program.calls(*BACKEND_SETTERS)
    return calls if len(calls) == 1 and [ast.unparse(x) for x in calls[0].args] == ["'jax'"] else []


def _eager_calls(program: Program) -> list[ast.Call]:
    """Return the calls of TensorCircuit's set-up and read-out, and of the user's functions that build a circuit."""
    dataflow, found = dataflow_of(program), []
    for call in program.own(ast.Call):
        if program.qualified(call.func).startswith("tensorcircuit.") and is_call_of(call, *_LIBRARY):
            found += [call] if len(call.args) <= 2 and all(x.arg not in ("numpy", None) for x in call.keywords) else []
        elif isinstance(call.func, ast.Name) and call.func.id in program.functions:
            is_quantum = dataflow.builds_circuit([call.func])
            is_quantum = is_quantum and all(x is not Effect.UNKNOWN for _, x in effects_in(dataflow, [call.func]))
            is_wrapped = any(last_name(x).startswith("on_numpy") for x in walk(dataflow.reach([call.func]), ast.Name))
            found += [call] if is_quantum and not is_wrapped and not numpy_fault(dataflow, [call.func]) else []
    return found


def find(program: Program) -> list[ast.expr]:
    """Return the choice of the back end, the jits of plain circuits, and the first eager call, which stands for all."""
    dataflow, jits = dataflow_of(program), _jits(program)
    is_portable = all(
        name.partition(".")[0] in _PORTABLE or name.endswith(("Circuit", ".gathered"))
        for name in program.imports.values()
    )
    whole = _choices_of_jax(program) if is_portable and not numpy_fault(dataflow, [program.tree], list(jits)) else []
    plain = [jit for jit, function in jits.items() if not numpy_fault(dataflow, [function], [jit])]
    return [*whole, *plain, *_eager_calls(program)[:1]]


def _saving(evidence: Evidence, calls: list[CallFacts], spent: EstimatedSaving) -> EstimatedSaving | None:
    """Estimate what running these calls on NumPy saves; None unless it clearly pays."""
    circuits, names = evidence.record.circuits, {name.rpartition(".")[2] for name in evidence.program.imports.values()}
    is_recorded = names & {"CompiledCircuit", "ConeCircuit", "CarriedCircuit"}
    per_gate, per_amplitude = RUNTIME_SECONDS if is_recorded else STOCK_SECONDS
    seconds = 0.0
    for facts in calls:
        gates = facts.gates * facts.calls / max(1, facts.stagings) if facts.jitted else facts.gates
        qubits = min(facts.qubits, circuits.widest_cone + SPREAD) if "ConeCircuit" in names else facts.qubits
        seconds += gates * (per_gate + per_amplitude * 2.0 ** min(qubits, 64))
    is_worth = spent.staging > max(LEAST_STAGING_SECONDS, MARGIN * (seconds - spent.steady))
    return EstimatedSaving(STAGING_FRACTION * spent.staging, min(0.0, spent.steady - seconds)) if is_worth else None


def _is_bound_to_jax(evidence: Evidence, facts: CallFacts, function: ast.AST) -> bool:
    """Return whether a function gets a circuit of JAX's tensors, or would notice that JAX sorts dictionaries."""
    if any(is_call_of(x, "items", "keys", "values") for x in walk(evidence.dataflow.reach([function]), ast.Call)):
        return True
    captured = {variable.name for variable in evidence.dataflow.captured_by([function])}
    seen = [kind for name, kind in facts.variables.items() if name.rpartition(".")[2] in captured]
    return any(kind.name == "circuit" for kind in [*seen, *(argument.kind for argument in facts.arguments.values())])


def _for_script(choice: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    phases = evidence.record.phases
    has_siblings = len(evidence.record.modules) > 1
    spent = EstimatedSaving(
        sum(phases.get(phase, 0.0) for phase in STAGING_PHASES[1:]), phases.get("steady execution", 0.0)
    )
    if has_siblings or not (saving := _saving(evidence, evidence.drivers(circuit_calls(evidence)), spent)):
        return
    for jit, function in _jits(evidence.program).items():
        if fault := unjitting_fault(evidence.dataflow, jit, function):
            raise Declined(f"NumPy would be quicker than compiling, but {fault}")
    patch, comment = Patch(evidence.program, choice), "# NumPy has the results before JAX has compiled."
    patch.replace(choice.args[0], patch.source.code(choice.args[0]).replace("jax", "numpy"))
    patch.insert_before(evidence.program.statement_of(choice), comment)
    yield Proposal.of(patch, choice, "the script runs on NumPy", comment, saving, "script")


def _loads(dataflow: Dataflow, held: set[Variable | None]) -> list[ast.expr]:
    loads = [x for x in dataflow.program.own(ast.expr) if isinstance(getattr(x, "ctx", None), ast.Load)]
    return [x for x in loads if dataflow.variable_of(x) in held - {None}]


def _runs_of(jit: ast.expr, evidence: Evidence) -> list[CallFacts]:
    """Return the profiles of a jit's calls, or [] unless it is only ever called, and from plain Python."""
    program, dataflow = evidence.program, evidence.dataflow
    holder, uses = program.parents[jit], list[ast.expr]([jit])
    if isinstance(holder, ast.FunctionDef):
        uses = _loads(dataflow, {dataflow.resolve(holder.name, holder), Variable(None, holder.name)})
    elif isinstance(holder, ast.Assign):
        uses = [
            x for x in _loads(dataflow, set(map(dataflow.variable_of, holder.targets))) if not program.contains(jit, x)
        ]
    if any(getattr(program.parents[use], "func", None) is not use for use in uses):
        return []
    runs = [facts for use in uses if (facts := evidence.call(program.parents[use]))]
    return runs if all(facts.jitted and facts.direct_calls == facts.calls for facts in runs) else []


def _for_jit(jit: ast.expr, evidence: Evidence) -> Iterator[Proposal]:
    function, runs = _jits(evidence.program)[jit], _runs_of(jit, evidence)
    if not any(facts.gates for facts in runs) or any(_is_bound_to_jax(evidence, facts, function) for facts in runs):
        return
    # A site that found the function compiled saw no gates.
    traced = max(runs, key=lambda facts: facts.gates)
    as_one = dataclasses.replace(traced, calls=sum(facts.calls for facts in runs))
    if not (saving := _saving(evidence, [as_one], sum(map(cost, runs), EstimatedSaving()))):
        return
    if fault := unjitting_fault(evidence.dataflow, jit, function):
        raise Declined(f"NumPy would be quicker than this jit, but {fault}")
    patch, comment = Patch(evidence.program, jit), "# These few calls take less time on NumPy than compiling them does."
    helper = patch.inline("on_numpy")
    if isinstance(function, ast.FunctionDef):
        at = patch.source.text.rindex("@", 0, patch.source.start(jit))
        patch.edits.append(Edit(at, at, f"{comment}\n{patch.source.indentation(function)}"))
        patch.replace(jit, helper)
    else:
        patch.replace(jit, f"{helper}({patch.source.code(function)})")
        patch.insert_before(evidence.program.statement_of(jit), comment)
    yield Proposal.of(patch, jit, "the function runs on NumPy instead of under jit", comment, saving, "jit")


def _conversion(call: ast.Call, facts: CallFacts, evidence: Evidence) -> str | None:
    """Return the option of `on_numpy` that keeps the type of the result, or None if the profile does not tell."""
    kind = facts.result.name if facts.result else ""
    inner = walk(evidence.dataflow.reach([call.func]), ast.expr)
    has_numpy = any(is_call_of(x, "numpy") or evidence.program.qualified(x).startswith("numpy.") for x in inner)
    has_keys = any(is_call_of(x, "dict") or isinstance(x, ast.Dict | ast.DictComp) for x in inner)
    if evidence.program.qualified(call.func) or kind == "array" or (kind == "tree" and not (has_numpy or has_keys)):
        return ""
    return ", convert=False" if kind in ("numpy", "float", "sequence") else None


def _for_calls(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    paying: dict[ast.Call, tuple[CallFacts, EstimatedSaving, str]] = {}
    for call in _eager_calls(evidence.program):
        facts = evidence.call(call)
        if facts and facts.direct_calls == facts.calls and not _is_bound_to_jax(evidence, facts, call.func):
            saving, option = _saving(evidence, [facts], cost(facts)), _conversion(call, facts, evidence)
            paying |= {call: (facts, saving, option)} if saving and option is not None else {}
    sites = {facts.site for facts, _, _ in paying.values()}
    outermost = {call: entry for call, entry in paying.items() if sites.isdisjoint(entry[0].callers)}
    if not outermost:
        return
    first = min(outermost, key=position)
    patch, comment = Patch(evidence.program, first), "# Without jit, JAX would compile each operation on its own."
    helper = patch.inline("on_numpy")
    for call, (_, _, option) in outermost.items():
        patch.replace(call.func, f"{helper}({patch.source.code(call.func)}{option})")
    patch.insert_before(evidence.program.statement_of(first), comment)
    saving = sum((saving for _, saving, _ in outermost.values()), EstimatedSaving())
    yield Proposal.of(patch, first, "set-up and read-out run on NumPy", comment, saving, "calls")


def rewrite(place: ast.expr, evidence: Evidence) -> Iterator[Proposal]:
    if place in _jits(evidence.program) or not isinstance(place, ast.Call):
        return _for_jit(place, evidence)
    return (_for_script if place in _choices_of_jax(evidence.program) else _for_calls)(place, evidence)


RULE = Rule(
    name="no_compile",
    summary="Use NumPy where compiling takes longer than the work.",
    tradeoff="Each call is slower than a compiled one, so it loses if the script later makes many more.",
    find=find,
    may_slow_calls=True,
    rewrite=rewrite,
    variants=("script", "jit", "calls"),
)
