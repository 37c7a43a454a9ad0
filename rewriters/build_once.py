"""What a loop or a hot function builds again and again from the same values is built once.

This covers Hamiltonians, target states, gate matrices, seeded random tensors, and a circuit that is
rebuilt for each of its measurements. The code stays where it is and runs when it is first reached. Its
result is kept while everything that it reads has the same value, which is checked on each use, and
each use gets a copy. Under jit the result becomes a constant. Code that prints, reads files or draws
from a running stream of random numbers is left alone.
"""

import ast

from ..probes.harness.calls import EXAMINED_CALLS
from .evidence import Evidence, Stake, cost
from .invariants import Invariant, Invariants
from .patch import Patch
from .program import Program, is_call_of, last_name, walk
from .rule import Proposal, Rule

# Of the time of a line, the share that a costly expression on it is taken to have.
SHARE_OF_LINE = 0.7
# A dense operator takes few operations to trace, and at least about this share of a compiled function's runs.
DENSE_SHARE = 0.5
_DENSE = ("kron", "expm", "eigh", "eigvalsh", "svd", "inv", "PauliStringSum2Dense", "heisenberg_hamiltonian")


def find(program: Program) -> list[ast.stmt | ast.expr]:
    return [invariant.code[0] for invariant in Invariants.of(program).everywhere]


def _time_in(invariant: Invariant, evidence: Evidence) -> Stake:
    """A function that does circuit work may serve others too, so it is charged by call and not by line."""
    program, variables = evidence.program, evidence.variables
    calls = walk(invariant.code, ast.Call)
    known = {call: facts for call in calls if (facts := evidence.call(call))}
    unknown = [x for x in variables.reach(x.func for x in calls if x not in known) if isinstance(x, ast.FunctionDef)]
    weight = 1.0 if isinstance(invariant.code[0], ast.stmt) else 0.0 if unknown or known else SHARE_OF_LINE
    own = evidence.cost_of_lines([program.statement_of(x) for x in invariant.code]).times(weight, weight)
    counted = [facts for x, facts in known.items() if not weight or len(variables.reach([x.func])) > 1]
    return sum(map(cost, counted), own + evidence.cost_of_lines([*unknown]))


def compiled_share(invariant: Invariant, evidence: Evidence) -> float:
    """Of the work of the compiled function that holds it. NumPy's part is done while tracing, and has none."""
    program = evidence.program
    calls = walk(evidence.variables.reach(invariant.code), ast.Call)
    staged = [
        x
        for x in calls
        if isinstance(x.func, ast.Attribute) and not program.qualified(x.func).startswith(("numpy.", "scipy."))
    ]
    if any(is_call_of(x, *_DENSE) for x in staged):
        return DENSE_SHARE
    gates = sum(facts.gates for tree in invariant.code for facts in evidence.calls_in(tree))
    return min(0.9, gates / max(1, evidence.record.circuits.gates))


def _stake(invariant: Invariant, evidence: Evidence) -> Stake:
    program, repeater = evidence.program, invariant.repeater
    around = evidence.calls_in(program.function_of(invariant.code[0]))
    drivers = [x for x in evidence.drivers(around) if x.jitted]
    if drivers and not any(x.direct_calls for x in around):
        share = compiled_share(invariant, evidence)
        is_loop = not isinstance(repeater, ast.FunctionDef)  # whose trips are each compiled
        return sum(map(cost, drivers), Stake()).times(share * is_loop, share)
    own = [facts for tree in invariant.code for facts in evidence.calls_in(tree)]
    if own and max(x.calls for x in own) < 2:
        return Stake()
    outermost = evidence.call(invariant.code[0])
    if (
        outermost
        and not invariant.is_cyclic
        and last_name(getattr(invariant.code[0], "func", repeater)) in program.functions
    ):
        # Other callers of the function may come in between, and hide that these arguments stay.
        is_constant = all(x.constant for x in outermost.arguments.values())
        share = 1 - 1 / outermost.calls if is_constant else outermost.repeats / min(outermost.calls, EXAMINED_CALLS)
        return _time_in(invariant, evidence).times(0, share)
    return _time_in(invariant, evidence).times(0, 0.9)


def rewrite(place: ast.stmt | ast.expr, evidence: Evidence) -> list[Proposal]:
    program, source, analysis = evidence.program, evidence.program.source, Invariants.of(evidence.program)
    invariant = next(x for x in analysis.everywhere if x.code[0] is place)
    stake = _stake(invariant, evidence)
    # The tensors of other back ends can change in place unseen.
    if not stake.steady or evidence.record.circuits.backend in ("tensorflow", "pytorch"):
        return []
    arguments = analysis.purity.inputs(invariant.code, place)
    arguments += ["keep_all=True"] * invariant.is_cyclic + ["share_circuits=True"] * invariant.has_circuit
    patch = Patch(program, place)
    helper, comment = (
        patch.kernel("reuse", "built_once"),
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
    return [Proposal.of(patch, place, f"{what} is built once", comment, stake)]


RULE = Rule(
    name="build_once",
    summary="Build once what is rebuilt from the same values.",
    tradeoff="The result stays in memory, and its inputs are compared on each use.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    saves_set_up=True,
)
