import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.dataflow import dataflow_of
from tc_optimize.rewriters.analysis.program import Program


@pytest.mark.parametrize(
    ("source", "is_linked"),
    [
        ("from lab.model import build\nbuild()", True),
        ("from lab import model\nmodel.build()", True),
        ("import lab.model\nlab.model.build()", True),
        ("from other.model import build\nbuild()", False),
    ],
)
def test_a_script_in_a_package_is_linked_to_its_siblings_by_their_full_names(tmp_path, source, is_linked):
    (folder := tmp_path / "lab").mkdir()
    (folder / "model.py").write_text("import tensorcircuit as tc\ndef build():\n    return tc.Circuit(1)\n")
    (folder / "main.py").write_text(source)
    program = Program(Candidate.read(folder / "main.py"), ["model.py"])
    assert dataflow_of(program).builds_circuit(program.tree.body[-1:]) == is_linked
