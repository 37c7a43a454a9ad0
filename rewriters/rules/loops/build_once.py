"""What a loop or a hot function builds again and again from the same values is built once.

This covers Hamiltonians, target states, gate matrices, seeded random tensors, and a circuit that is rebuilt for
each of its measurements. The code stays where it is and runs when it is first reached. Its result is kept while
everything that it reads has the same value, which is checked on each use, and each use gets a copy. Under jit the
result becomes a constant. Code that prints, reads files or draws from a running stream of random numbers is left
alone.

Proved from the source: all that it calls is known to be free of side effects, all the variables that it reads can be
listed, and a circuit that is kept is only measured.

Checked when the script runs: everything that the code reads has the same value, and so have the back end and the
dtype. The code runs each time if a value cannot be compared, if it changes its inputs, or if it draws from a global
generator.
"""

import ast

from ....probes.harness.observers.calls import EXAMINED_CALLS
from ...analysis.cache_inputs import cache_inputs
from ...analysis.loop_invariants import Invariant, Invariants
from ...analysis.program import Program, is_call_of, last_name, walk
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule

# Of the time of a line, the fraction that a costly expression on it is taken to have.
FRACTION_OF_LINE = 0.7
# A dense operator takes few operations to trace, and at least about this fraction of a compiled function's runs.
DENSE_FRACTION = 0.5
_DENSE = ("kron", "expm", "eigh", "eigvalsh", "svd", "inv", "PauliStringSum2Dense", "heisenberg_hamiltonian")


def find(program: Program) -> list[ast.stmt | ast.expr]:
    return [invariant.code[0] for invariant in Invariants.of(program).everywhere]


def _time_in(invariant: Invariant, evidence: Evidence) -> EstimatedSaving:
    """Return an invariant's time. A function that does circuit work may have other callers, so it counts by call."""
    program, dataflow = evidence.program, evidence.dataflow
    calls = walk(invariant.code, ast.Call)
    known = {call: facts for call in calls if (facts := evidence.call(call))}
    unknown = [x for x in dataflow.reach(x.func for x in calls if x not in known) if isinstance(x, ast.FunctionDef)]
    weight = 1.0 if isinstance(invariant.code[0], ast.stmt) else 0.0 if unknown or known else FRACTION_OF_LINE
    own = evidence.cost_of_lines([program.statement_of(x) for x in invariant.code]).times(weight, weight)
    counted = [facts for x, facts in known.items() if not weight or len(dataflow.reach([x.func])) > 1]
    return sum(map(cost, counted), own + evidence.cost_of_lines([*unknown]))


def compiled_fraction(invariant: Invariant, evidence: Evidence) -> float:
    """Estimate an invariant's fraction of the compiled function around it. NumPy's work is not compiled."""
    program = evidence.program
    calls = walk(evidence.dataflow.reach(invariant.code), ast.Call)
    staged = [
        x
        for x in calls
        if isinstance(x.func, ast.Attribute) and not program.qualified(x.func).startswith(("numpy.", "scipy."))
    ]
    if any(is_call_of(x, *_DENSE) for x in staged):
        return DENSE_FRACTION
    gates = sum(facts.gates for tree in invariant.code for facts in evidence.calls_in(tree))
    return min(0.9, gates / max(1, evidence.record.circuits.gates))


def _saving(invariant: Invariant, evidence: Evidence) -> EstimatedSaving:
    program, repeater = evidence.program, invariant.repeater
    around = evidence.calls_in(program.function_of(invariant.code[0]))
    drivers = [x for x in evidence.drivers(around) if x.jitted]
    if drivers and not any(x.direct_calls for x in around):
        fraction = compiled_fraction(invariant, evidence)
        is_loop = not isinstance(repeater, ast.FunctionDef)  # whose iterations are each compiled
        return sum(map(cost, drivers), EstimatedSaving()).times(fraction if is_loop else 0.0, fraction)
    own = [facts for tree in invariant.code for facts in evidence.calls_in(tree)]
    if own and max(x.calls for x in own) < 2:
        return EstimatedSaving()
    outermost = evidence.call(invariant.code[0])
    if (
        outermost
        and not invariant.is_cyclic
        and last_name(getattr(invariant.code[0], "func", repeater)) in program.functions
    ):
        # Other callers of the function may come in between, and hide that these arguments stay.
        is_constant = all(x.constant for x in outermost.arguments.values())
        fraction = 1 - 1 / outermost.calls if is_constant else outermost.repeats / min(outermost.calls, EXAMINED_CALLS)
        return _time_in(invariant, evidence).times(0, fraction)
    return _time_in(invariant, evidence).times(0, 0.9)


def rewrite(place: ast.stmt | ast.expr, evidence: Evidence) -> list[Proposal]:
    program, source, analysis = evidence.program, evidence.program.source, Invariants.of(evidence.program)
    invariant = next(x for x in analysis.everywhere if x.code[0] is place)
    saving = _saving(invariant, evidence)
    # The tensors of other back ends can change in place unseen.
    if not saving.steady or evidence.record.circuits.backend in ("tensorflow", "pytorch"):
        return []
    arguments = cache_inputs(evidence.dataflow, invariant.code, place)
    arguments += (["keep_all=True"] if invariant.is_cyclic else []) + (
        ["share_circuits=True"] if invariant.has_circuit else []
    )
    patch = Patch(program, place)
    helper, comment = (
        patch.runtime("built_once"),
        "# Built once, and again only if a value that it reads changes.",
    )
    if isinstance(place, ast.expr):
        what = ast.unparse(getattr(place, "func", place))
        patch.insert_before(program.statement_of(place), comment)
        patch.replace(place, f"{helper}({', '.join([f'lambda: {source.code(place)}', *arguments])})")
    else:
        statements = [program.statement_of(x) for x in invariant.code]
        what, name = ", ".join(invariant.outputs), patch.fresh(f"build_{invariant.outputs[0]}")
        builder = patch.function(f"{comment}\ndef {name}():", source.block(statements), f"return {what}")
        patch.replace_statement(place, f"{builder}\n\n{what} = {helper}({', '.join([name, *arguments])})")
        for statement in statements[1:]:
            patch.replace_statement(statement, "")
    return [Proposal.of(patch, place, f"{what} is built once", comment, saving)]


RULE = Rule(
    name="build_once",
    summary="Build once what is rebuilt from the same values.",
    tradeoff="The result stays in memory, and its inputs are compared on each use.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    saves_set_up=True,
)
