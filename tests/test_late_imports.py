"""TensorCircuit without the libraries that it does not use."""

import subprocess
import sys

import pytest
from study import Study, numbers_in, script

from tc_optimize.probes.candidate import Candidate
from tc_optimize.probes.timing import Goal
from tc_optimize.probes.trials import Job, Runner
from tc_optimize.rewriters.late_imports import RULE
from tc_optimize.rewriters.program import Program
from tc_optimize.skill.agenda import survey
from tc_optimize.skill.judge import Version

USES = """\
import os, sys
os.environ["SETTING"] = "1"
import numpy as np
import tensorcircuit as tc

tc.set_backend(BACKEND)
late = "sympy networkx scipy.stats scipy.sparse scipy.linalg scipy.optimize optax graphviz requests".split()
print([name for name in late if name in sys.modules], "jaxlib" in sys.modules, file=sys.stderr)
K = tc.backend
h = tc.quantum.PauliStringSum2COO([[1, 3], [2, 2]], [0.5, 2.0])
print(int(K.is_sparse(h)), abs(K.expm(1j * K.to_dense(h))[0, 3]), K.sigmoid(K.ones([1], "float32"))[0])
print(tc.templates.lattice.CustomizeLattice(1, [0, 1, 2], [[0.0], [1.0], [3.0]]).num_sites)
print(len(tc.cloud.apis.list_providers()), len(c.tex()) if (c := tc.Circuit(1)).to_graphviz().source else 0)
np.random.seed(1)
print(abs(tc.gates.random_two_qubit_gate().tensor[0, 1, 0, 1]))
print(tc.templates.graphs.Line1D(5).number_of_edges())
c = tc.Circuit(3)
c.h(0)
c.h(2)
c.diagonal(0, 2, diag=np.array([1, 1j, 1, -1]))
print(c.expectation_ps(x=[2]).real)

import sympy
symbolic = tc.SymbolCircuit(1)
symbolic.rx(0, theta=sympy.Symbol("t"))
print(len(symbolic.free_symbols()), symbolic.to_circuit({sympy.Symbol("t"): 0.4}).expectation_ps(z=[0]).real)
"""


ON_JAX = """\
import jax, optax, scipy.sparse as sp
from jax.experimental.sparse.linalg import spsolve
print(K.optimizer(optax.sgd(0.5)).update(jax.numpy.ones(1), jax.numpy.zeros(1))[0])
a = sp.csr_matrix(np.diag([2.0, 4.0]).astype("float32"))
print(spsolve(a.data, a.indices, a.indptr, jax.numpy.ones(2))[1])
"""


@pytest.mark.parametrize(("backend", "kernel"), [("jax", "late_imports"), ("numpy", "late_imports_no_jax")])
def test_each_library_loads_when_it_is_used(tmp_path, backend, kernel):
    on_jax = backend == "jax"
    study = Study(tmp_path, RULE, USES.replace("BACKEND", repr(backend)) + ON_JAX * on_jax, prelude="")
    (proposal,) = study.found
    after = proposal.candidate
    assert f"uses them.\nimport run_kernels.{kernel}\nimport numpy as np\n".encode() in after.source
    assert not RULE.find(Program(after))
    for name, content in (after.files | {"after.py": after.source}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    done = subprocess.run([sys.executable, "after.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"[] {on_jax}" in done.stderr.splitlines()
    assert len(numbers_in(done.stdout)) == 11 + 2 * on_jax
    assert numbers_in(done.stdout) == pytest.approx(numbers_in(study.printed), abs=1e-6)


@pytest.mark.parametrize(
    "source", ["import settings, tensorcircuit", "def main():\n    import tensorcircuit", "import tensorcircuit_tools"]
)
def test_an_import_that_would_move_is_left_alone(tmp_path, source):
    assert not RULE.find(Program(Candidate(tmp_path / "run.py", source.encode())))


@pytest.mark.parametrize(
    ("imports", "edited"),
    [("import tensorcircuit\nimport model", "run.py"), ("import model\nimport tensorcircuit", "model.py")],
)
def test_the_import_that_runs_first_is_the_one_to_change(tmp_path, imports, edited):
    script(tmp_path, "import tensorcircuit as tc\n\n\ndef state():\n    return tc.Circuit(1).state()\n", "model.py")
    original = Candidate.read(script(tmp_path, f"{imports}\nprint(model.state())\n"))
    with Runner.open([], 120, False) as runner:
        (trial,) = runner.run(Job(original, 60, {"observe": True}))
    (lead,), _ = survey(Version(original, trial, None), [RULE], Goal())
    assert b"_kernels.late_imports" in lead.proposal.candidate.content_of(edited)
