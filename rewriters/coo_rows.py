"""The sparse Hamiltonian of an ODE is applied row by row, and not entry by entry.

TensorCircuit's sparse matrices are in COO form, whose product on JAX is a scattered addition for each
entry. This covers the function that `ode_evol_global`, `evol_global` or a global `add_analog_block`
is given, also where it adds up multiples of several matrices. The solver takes the same steps.
"""

import ast

from .evidence import Evidence, Stake
from .patch import Patch
from .program import Program, has_plain_arguments, is_call_of, last_name
from .rule import Proposal, Rule

# Below this, the solver's own work outweighs the product.
FEWEST_QUBITS = 7
# Of the time in which the script neither imports nor stages.
SHARE = 0.7

_BUILDERS = frozenset(
    "PauliStringSum2COO PauliString2COO heisenberg_hamiltonian rydberg_hamiltonian coo_sparse_matrix "
    "coo_sparse_matrix_from_numpy BCOO".split()
)
_POSITIONS = {"ode_evol_global": 0, "evol_global": 1, "add_analog_block": 0}


def _hamiltonian_of(program: Program, call: ast.Call) -> ast.expr | None:
    name, keywords = last_name(call.func), {x.arg: x.value for x in call.keywords}
    is_block = name == "add_analog_block"
    is_librarys = (
        name not in program.functions if is_block else program.qualified(call.func).startswith("tensorcircuit.")
    )
    # A local block reshapes its matrix, and a raw field returns a state.
    is_local = is_block and (len(call.args) > 2 or "index" in keywords)
    if name not in _POSITIONS or not is_librarys or is_local or "mode" in keywords or not has_plain_arguments(call):
        return None
    given = [*call.args[_POSITIONS[name] :][:1], *(keywords[x] for x in ("hamiltonian", "h_fun") if x in keywords)]
    return next((x for x in given if not is_call_of(x, "by_rows")), None)


def _hamiltonians(program: Program) -> list[ast.expr]:
    # The inverse of an analog circuit negates each matrix.
    if program.words.isdisjoint(_BUILDERS) or "inverse" in program.words:
        return []
    return [found for call in program.own(ast.Call) if (found := _hamiltonian_of(program, call))]


def find(program: Program) -> list[ast.expr]:
    """The first such function, since the others change with it."""
    return _hamiltonians(program)[:1]


def rewrite(first: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, record = evidence.program, evidence.record
    if 0 < record.circuits.qubits < FEWEST_QUBITS:
        return []
    patch, comment = Patch(program, first), "# The sparse Hamiltonian is applied row by row."
    for hamiltonian in _hamiltonians(program):
        patch.wrap(hamiltonian, patch.kernel("coo_rows", "by_rows"))
    patch.insert_before(program.statement_of(first), comment)
    # The solver runs in the background, so its time is charged to whichever line waits for it.
    running = sum(record.phases.get(phase, 0.0) for phase in ("set-up", "first execution", "steady execution"))
    return [Proposal.of(patch, first, "the sparse Hamiltonian is applied by rows", comment, Stake(0, SHARE * running))]


RULE = Rule(
    name="coo_rows",
    summary="Apply the sparse Hamiltonian of an ODE row by row.",
    tradeoff="It needs a second table of the matrix's entries, and the script carries a folder of kernels.",
    find=find,
    rewrite=rewrite,
)
