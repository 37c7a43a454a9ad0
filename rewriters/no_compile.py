"""Work that takes longer to compile than to do is done on NumPy.

- `script`: the back end becomes NumPy, where nothing in the script needs JAX.
- `jit`: a jit that runs only a few times gives way to the helper `on_numpy`.
- `calls`: set-up and read-out without jit, where JAX compiles each operation, go through `on_numpy`.

The helper gives JAX's arrays back, and steps aside under a transformation. Code is left alone if it
differentiates, draws from the back end's generator, or would change an array in place on NumPy.
"""

import ast
import dataclasses
import sys
from collections.abc import Iterator

from ..probes.harness.records import STAGING_PHASES, CallFacts
from .drop_in import circuit_calls
from .evidence import Evidence, Stake, cost
from .light_cone import SPREAD
from .patch import Declined, Patch
from .portability import is_jit, numpy_fault, unjitting_fault
from .program import Program, is_call_of, last_name, position, walk
from .rule import Proposal, Rule
from .source import Edit
from .variables import Variable, Variables

# Seconds on NumPy for each gate, and for each gate and amplitude: in TensorCircuit, and in the kernels' circuits.
STOCK_SECONDS = 8e-4, 8e-9
KERNEL_SECONDS = 5e-5, 5e-9
# The estimate is rough, so compiling must take this many times as long.
MARGIN = 2
# A call that stages for less is not worth an edit.
LEAST_STAGING_SECONDS = 0.1
# A few operations stay on JAX, such as those that are spelled with jax.numpy.
STAGING_SHARE = 0.9

_LIBRARY = (
    "PauliStringSum2COO PauliStringSum2Dense heisenberg_hamiltonian reduced_density_matrix entanglement_entropy "
    "entropy renyi_entropy mutual_information entanglement_negativity fidelity trace_distance"
).split()
_PORTABLE = {"numpy", "scipy", "tensorcircuit", "matplotlib", "networkx", "pandas", "tqdm", *sys.stdlib_module_names}


def _jits(program: Program) -> dict[ast.expr, ast.FunctionDef | ast.expr]:
    """Each decorator or call, and the function that it compiles."""
    found: dict[ast.expr, ast.FunctionDef | ast.expr] = {
        x: function for function in program.own(ast.FunctionDef) for x in function.decorator_list if is_jit(program, x)
    }
    return found | {call: call.args[0] for call in program.own(ast.Call) if call.args and is_jit(program, call.func)}


def _choices_of_jax(program: Program) -> list[ast.Call]:
    calls = [call for call in program.own(ast.Call) if is_call_of(call, "set_backend", "runtime_backend")]
    return calls if len(calls) == 1 and [ast.unparse(x) for x in calls[0].args] == ["'jax'"] else []


def _eager_calls(program: Program) -> list[ast.Call]:
    """Of TensorCircuit's own set-up and read-out, and of the script's functions that lead to a circuit."""
    variables, found = Variables(program), []
    for call in program.own(ast.Call):
        if program.qualified(call.func).startswith("tensorcircuit.") and is_call_of(call, *_LIBRARY):
            found += [call] * (len(call.args) <= 2 and all(x.arg not in ("numpy", None) for x in call.keywords))
        elif isinstance(call.func, ast.Name) and call.func.id in program.functions:
            inner = walk(variables.reach([call.func]), ast.Call)
            is_quantum = any(last_name(x.func).endswith("Circuit") for x in inner)
            is_wrapped = any(last_name(x).startswith("on_numpy") for x in walk(variables.reach([call.func]), ast.Name))
            found += [call] * (is_quantum and not is_wrapped and not numpy_fault(variables, [call.func]))
    return found


def find(program: Program) -> list[ast.expr]:
    """The choice of the back end, jits of plain circuits, and the first eager call, since the others go with it."""
    variables, jits = Variables(program), _jits(program)
    is_portable = all(
        name.partition(".")[0] in _PORTABLE or name.endswith(("Circuit", ".gathered"))
        for name in program.imports.values()
    )
    whole = _choices_of_jax(program) if is_portable and not numpy_fault(variables, [program.tree], list(jits)) else []
    plain = [jit for jit, function in jits.items() if not numpy_fault(variables, [function], [jit])]
    return [*whole, *plain, *_eager_calls(program)[:1]]


def _saving(evidence: Evidence, calls: list[CallFacts], spent: Stake) -> Stake | None:
    """Of running these calls on NumPy, if that clearly pays."""
    circuits, names = evidence.record.circuits, {name.rpartition(".")[2] for name in evidence.program.imports.values()}
    is_recorded = names & {"CompiledCircuit", "ConeCircuit", "CarriedCircuit"}
    per_gate, per_amplitude = KERNEL_SECONDS if is_recorded else STOCK_SECONDS
    seconds = 0.0
    for facts in calls:
        gates = facts.gates * facts.calls / max(1, facts.stagings) if facts.jitted else facts.gates
        qubits = min(facts.qubits, circuits.widest_cone + SPREAD) if "ConeCircuit" in names else facts.qubits
        seconds += gates * (per_gate + per_amplitude * 2.0 ** min(qubits, 64))
    is_worth = spent.staging > max(LEAST_STAGING_SECONDS, MARGIN * (seconds - spent.steady))
    return Stake(STAGING_SHARE * spent.staging, min(0.0, spent.steady - seconds)) if is_worth else None


def _is_bound_to_jax(evidence: Evidence, facts: CallFacts, function: ast.AST) -> bool:
    """Whether a function is given or sees a circuit, whose tensors are JAX's, or minds that JAX sorts its keys."""
    if any(is_call_of(x, "items", "keys", "values") for x in walk(evidence.variables.reach([function]), ast.Call)):
        return True
    captured = {variable.name for variable in evidence.variables.captured_by([function])}
    seen = [kind for name, kind in facts.variables.items() if name.rpartition(".")[2] in captured]
    return any(kind.name == "circuit" for kind in [*seen, *(argument.kind for argument in facts.arguments.values())])


def _for_script(choice: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    phases = evidence.record.phases
    has_siblings = len(evidence.record.modules) > 1
    spent = Stake(sum(phases.get(phase, 0.0) for phase in STAGING_PHASES[1:]), phases.get("steady execution", 0.0))
    if has_siblings or not (stake := _saving(evidence, evidence.drivers(circuit_calls(evidence)), spent)):
        return
    for jit, function in _jits(evidence.program).items():
        if fault := unjitting_fault(evidence.variables, jit, function):
            raise Declined(f"NumPy would be quicker than compiling, but {fault}")
    patch, comment = Patch(evidence.program, choice), "# NumPy has the results before JAX has compiled."
    patch.replace(choice.args[0], patch.source.code(choice.args[0]).replace("jax", "numpy"))
    patch.insert_before(evidence.program.statement_of(choice), comment)
    yield Proposal.of(patch, choice, "the script runs on NumPy", comment, stake, "script")


def _loads(variables: Variables, held: set[Variable | None]) -> list[ast.expr]:
    loads = [x for x in variables.program.own(ast.expr) if isinstance(getattr(x, "ctx", None), ast.Load)]
    return [x for x in loads if variables.of(x) in held - {None}]


def _runs_of(jit: ast.expr, evidence: Evidence) -> list[CallFacts]:
    """Empty unless the jitted function is only ever called, and from plain Python."""
    program, variables = evidence.program, evidence.variables
    holder, uses = program.parents[jit], list[ast.expr]([jit])
    if isinstance(holder, ast.FunctionDef):
        uses = _loads(variables, {variables.resolve(holder.name, holder), Variable(None, holder.name)})
    elif isinstance(holder, ast.Assign):
        uses = [x for x in _loads(variables, set(map(variables.of, holder.targets))) if not program.contains(jit, x)]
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
    if not (stake := _saving(evidence, [as_one], sum(map(cost, runs), Stake()))):
        return
    if fault := unjitting_fault(evidence.variables, jit, function):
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
    yield Proposal.of(patch, jit, "the function runs on NumPy instead of under jit", comment, stake, "jit")


def _conversion(call: ast.Call, facts: CallFacts, evidence: Evidence) -> str | None:
    """The helper's option that gives the result the type that it had; None if the profile does not tell that."""
    kind = facts.result.name if facts.result else ""
    inner = walk(evidence.variables.reach([call.func]), ast.expr)
    has_numpy = any(is_call_of(x, "numpy") or evidence.program.qualified(x).startswith("numpy.") for x in inner)
    has_keys = any(is_call_of(x, "dict") or isinstance(x, ast.Dict | ast.DictComp) for x in inner)
    if evidence.program.qualified(call.func) or kind == "array" or (kind == "tree" and not (has_numpy or has_keys)):
        return ""
    return ", convert=False" if kind in ("numpy", "float", "sequence") else None


def _for_calls(first: ast.Call, evidence: Evidence) -> Iterator[Proposal]:
    paying: dict[ast.Call, tuple[CallFacts, Stake, str]] = {}
    for call in _eager_calls(evidence.program):
        facts = evidence.call(call)
        if facts and facts.direct_calls == facts.calls and not _is_bound_to_jax(evidence, facts, call.func):
            stake, option = _saving(evidence, [facts], cost(facts)), _conversion(call, facts, evidence)
            paying |= {call: (facts, stake, option)} if stake and option is not None else {}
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
    stake = sum((stake for _, stake, _ in outermost.values()), Stake())
    yield Proposal.of(patch, first, "set-up and read-out run on NumPy", comment, stake, "calls")


def rewrite(place: ast.expr, evidence: Evidence) -> Iterator[Proposal]:
    if place in _jits(evidence.program) or not isinstance(place, ast.Call):
        return _for_jit(place, evidence)
    return (_for_script if place in _choices_of_jax(evidence.program) else _for_calls)(place, evidence)


RULE = Rule(
    name="no_compile",
    summary="Use NumPy where compiling takes longer than the work.",
    tradeoff="Each call is slower than a compiled one, so it loses if the script later makes many more.",
    find=find,
    rewrite=rewrite,
    variants=("script", "jit", "calls"),
)
