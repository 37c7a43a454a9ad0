"""TensorCircuit is imported without SciPy, SymPy, NetworkX, optax and its cloud client, until it uses them.

On another back end, JAX waits too. They take most of its import, and most scripts never reach them.
That matters only once a script is short, so this is tried last.
"""

import ast
from itertools import takewhile

from .cargo import files_for, folder_for
from .evidence import Evidence, Stake
from .patch import Patch
from .program import Program, walk
from .rule import Proposal, Rule

_KERNEL = "late_imports"
# Of the time for imports, the share of each library; and that of the garbage collector.
_SHARES = {"sympy": 0.15, "scipy.stats": 0.15, "networkx": 0.05, "scipy": 0.15}
_COLLECTING_SHARE = 0.15
# Whether they are imported before or after TensorCircuit changes nothing.
_NEUTRAL = {"jax", "numpy", "optax", "scipy"}


def _imported_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [f"{statement.module}.{alias.name}" for alias in statement.names]
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []


def _packages(statement: ast.stmt) -> set[str]:
    return {name.partition(".")[0] for name in _imported_by(statement)}


def find(program: Program) -> list[ast.stmt]:
    """The first import of TensorCircuit in each file."""
    if any(f"_kernels.{_KERNEL}" in name for x in walk(program.tree, ast.Import) for name in _imported_by(x)):
        return []
    imports = [statement for statement in program.tree.body if _packages(statement) == {"tensorcircuit"}]
    return list({program.layout.part_of(statement): statement for statement in reversed(imports)}.values())


def _seconds_of(statement: ast.stmt, evidence: Evidence) -> float:
    return evidence.cost_of_lines([statement]).steady


def _first_of_block(statement: ast.stmt, program: Program) -> ast.stmt:
    """Of the imports of numerical libraries that end with this one, since those load faster inside it."""
    above = reversed(program.tree.body[: program.tree.body.index(statement)])
    part = program.layout.part_of(statement)
    block = takewhile(lambda x: set() < _packages(x) <= _NEUTRAL and program.layout.part_of(x) is part, above)
    return [statement, *block][-1]


def rewrite(statement: ast.stmt, evidence: Evidence) -> list[Proposal]:
    program = evidence.program
    # Only the import that runs first loads anything.
    if statement is not max(find(program), key=lambda x: _seconds_of(x, evidence)):
        return []
    own = [name for x in walk(program.tree, ast.stmt) for name in _imported_by(x)]
    unused = [share for library, share in _SHARES.items() if not any(name.startswith(library) for name in own)]
    sets_jax = evidence.on_jax or any(x.value == "jax" for x in walk(program.tree, ast.Constant))
    kernel = _KERNEL if sets_jax else f"{_KERNEL}_no_jax"
    package, patch = folder_for(program.candidate.script), Patch(program, statement)
    patch.files |= {f"{package}/{path}": content for path, content in files_for(kernel).items()}
    comment = "# TensorCircuit loads SciPy, SymPy and other libraries only when it uses them."
    patch.insert_before(_first_of_block(statement, program), f"{comment}\nimport {package}.{kernel}")
    stake = Stake(imports=(_COLLECTING_SHARE + sum(unused)) * evidence.record.phases.get("import", 0.0))
    return [Proposal.of(patch, statement, "TensorCircuit's unused libraries are not imported", comment, stake)]


RULE = Rule(
    name="late_imports",
    summary="Shorten the import of TensorCircuit.",
    tradeoff="It saves the same second or two in every run, however long.",
    find=find,
    rewrite=rewrite,
    needs_jax=False,
    saves_imports=True,
)
