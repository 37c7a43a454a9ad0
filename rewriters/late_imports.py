"""TensorCircuit is imported without SymPy, NetworkX and scipy.stats, which load when it first uses them.

They take about half of its import, and most scripts never reach them. That matters only once a
script is short, so this is tried last, and only if another change has been kept or no other
rule is chosen.
"""

import ast

from .cargo import files_for, folder_for
from .evidence import Evidence, Stake
from .patch import Patch
from .program import Program, walk
from .rule import Proposal, Rule

_KERNEL = "late_imports"
# Of the time for imports, the share of each library; and that of the garbage collector.
_SHARES = {"sympy": 0.15, "scipy.stats": 0.15, "networkx": 0.05}
_COLLECTING_SHARE = 0.1


def _imported_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [f"{statement.module}.{alias.name}" for alias in statement.names]
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []


def find(program: Program) -> list[ast.stmt]:
    """The first import of TensorCircuit."""
    if any(name.endswith(f"_kernels.{_KERNEL}") for x in walk(program.tree, ast.Import) for name in _imported_by(x)):
        return []
    packages = {x: {name.partition(".")[0] for name in _imported_by(x)} for x in program.tree.body}
    return [statement for statement in packages if packages[statement] == {"tensorcircuit"}][:1]


def rewrite(statement: ast.stmt, evidence: Evidence) -> list[Proposal]:
    program = evidence.program
    own = [name for x in walk(program.tree, ast.stmt) for name in _imported_by(x)]
    unused = [share for library, share in _SHARES.items() if not any(name.startswith(library) for name in own)]
    package, patch = folder_for(program.candidate.script), Patch(program, statement)
    patch.files |= {f"{package}/{path}": content for path, content in files_for(_KERNEL).items()}
    comment = "# TensorCircuit loads SymPy, NetworkX and scipy.stats only when it uses them."
    patch.insert_before(statement, f"{comment}\nimport {package}.{_KERNEL}")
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
