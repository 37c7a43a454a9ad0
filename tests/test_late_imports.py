"""TensorCircuit without the libraries that it does not use."""

import subprocess
import sys

import pytest
from study import Study, numbers_in

from tc_optimize.probes.candidate import Candidate
from tc_optimize.rewriters.late_imports import RULE
from tc_optimize.rewriters.program import Program

USES = """\
import os, sys
os.environ["SETTING"] = "1"
import numpy as np
import tensorcircuit as tc

print([name for name in ("sympy", "networkx", "scipy.stats") if name in sys.modules], file=sys.stderr)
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


def test_each_library_loads_when_it_is_used(tmp_path):
    study = Study(tmp_path, RULE, USES, prelude="")
    (proposal,) = study.found
    after = proposal.candidate
    assert b"uses them.\nimport run_kernels.late_imports\nimport tensorcircuit as tc\n" in after.source
    assert not RULE.find(Program(after))
    for name, content in (after.files | {"after.py": after.source}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    done = subprocess.run([sys.executable, "after.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "[]" in done.stderr.splitlines()
    assert len(numbers_in(done.stdout)) == 5
    assert numbers_in(done.stdout) == pytest.approx(numbers_in(study.printed), abs=1e-6)


@pytest.mark.parametrize(
    "source", ["import settings, tensorcircuit", "def main():\n    import tensorcircuit", "import tensorcircuit_tools"]
)
def test_an_import_that_would_move_is_left_alone(tmp_path, source):
    assert not RULE.find(Program(Candidate(tmp_path / "run.py", source.encode())))
