"""Scripts whose slow code is in modules of their own."""

import ast
import os

import pytest

import tc_optimize
from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.timing.ab_test import Goal
from tc_optimize.rewriters.analysis.dataflow import dataflow_of
from tc_optimize.rewriters.analysis.program import Program, walk
from tc_optimize.rewriters.editing.patch import Patch
from tc_optimize.rewriters.registry import chosen_rules
from tc_optimize.skill.output.write_files import Outputs, finished_script
from tc_optimize.skill.search.scheduler import survey
from tc_optimize.skill.versions import Version

from support import forked_trials
from support.rule_harness import PRELUDE, numbers_in, script

MODEL = """\
import tensorcircuit as tc

K = tc.set_backend("jax")
FIELD = 0.5


def magnetisation(theta):
    c = tc.Circuit(3)
    c.rx(0, theta=theta * FIELD)
    c.cnot(0, 1)
    return K.real(c.expectation_ps(z=[1]))


def sweep(steps, size):
    total = 0.0
    for step in range(steps):
        total += float(magnetisation(size * step))
    return total


if __name__ == "__main__":
    FIELD = 2
"""
BY_PATH = """\
import importlib.util, pathlib
spec = importlib.util.spec_from_file_location("m", pathlib.Path(__file__).parent / "lab" / "model.py")
m = importlib.util.module_from_spec(spec)
spec.loader.exec_module(m)
"""
IMPORTS = [
    ("import lab.model", "lab.model."),
    ("import lab.model as m", "m."),
    ("from lab import model", "model."),
    ("from lab.model import *", ""),
    ("from lab import magnetisation, FIELD", ""),
    ("import importlib\nm = importlib.import_module('lab.model')", "m."),
    (BY_PATH, "m."),
]


def project(folder, main, model=MODEL):
    (folder / "lab").mkdir()
    script(folder / "lab", "from .model import FIELD, magnetisation\n", "__init__.py")
    (folder / "lab" / "model.py").write_bytes(model if isinstance(model, bytes) else model.encode())
    return Candidate.read(script(folder, main))


def leads(candidate, rule):
    record, printed = forked_trials.observe(candidate)
    assert record.ending == "finished", record.message
    version = Version(candidate, forked_trials.Trial(record, 1, 1, candidate.script.parent), None)
    return *survey(version, chosen_rules([rule], []), Goal()), printed


def printed_by(path):
    assert forked_trials.run_script(path) == 0, (path.parent / "stderr").read_text()
    return (path.parent / "stdout").read_text()


@pytest.mark.parametrize(("statement", "prefix"), IMPORTS)
def test_a_name_is_followed_into_its_module(tmp_path, statement, prefix):
    candidate = project(tmp_path, f"{statement}\nK = 1\nprint({prefix}magnetisation({prefix}FIELD), K)\n")
    program = Program(candidate, ["lab/model.py", "lab/__init__.py"])
    dataflow, use = dataflow_of(program), program.tree.body[-1]
    assert {(x.name, x.module) for x in dataflow.read_by([use])} == {
        ("magnetisation", "lab/model.py"),
        ("FIELD", "lab/model.py"),
        ("K", ""),
        ("print", ""),
    }
    assert all(len(dataflow.bindings[x]) == 1 for x in dataflow.captured_by([use]) if x.name in ("K", "FIELD"))
    assert "tensorcircuit.Circuit" in map(program.qualified, walk(dataflow.reach([use]), ast.Attribute))


def test_a_setting_that_the_script_changes_in_a_module_is_not_frozen(tmp_path):
    main = "from lab import model\nfor k in range(9):\n    model.FIELD = k\n    print(model.magnetisation(0.1))\n"
    found, obstacles, _ = leads(project(tmp_path, main), "jit")
    assert not found
    assert [(x.file, x.line) for _, x in obstacles] == [("run.py", 4)]


def test_one_change_in_two_files_brings_its_imports_to_both(tmp_path):
    main = (
        PRELUDE + "import lab\nc = tc.Circuit(2)\nc.h(0)\nprint(c.expectation_ps(x=[0]).real, lab.magnetisation(0.3))\n"
    )
    saved = ("# coding: latin-1\n# é\n" + MODEL.replace("    ", "\t")).rstrip().replace("\n", "\r\n").encode("latin-1")
    original = project(tmp_path, main, saved)
    (lead, *_), _, printed = leads(original, "compiler")
    assert (lead.proposal.file, lead.proposal.line) == ("lab/model.py", 10)
    Outputs(original.script, force=False).write("", finished_script(lead.proposal.candidate, []))
    copy = (tmp_path / "lab" / "model_optimized.py").read_bytes()
    assert b"\tc = CompiledCircuit(3)\r\n" in copy
    assert b"# \xe9\r\n" in copy
    assert copy.count(b"\n") == copy.count(b"\r\n")
    assert "c = CompiledCircuit(2)" in (tmp_path / "run_optimized.py").read_text()
    assert numbers_in(printed_by(tmp_path / "run_optimized.py")) == pytest.approx(numbers_in(printed))


@pytest.mark.parametrize(("statement", "prefix"), IMPORTS)
def test_the_copy_is_loaded_however_the_module_is_imported(tmp_path, statement, prefix):
    main = f'"""About."""\nfrom __future__ import annotations\n{statement}\nprint({prefix}FIELD)\n'
    original = project(tmp_path, main, "FIELD = magnetisation = 1\n")
    changed = original.with_contents({"lab/model.py": b"FIELD = magnetisation = 2\n"})
    Outputs(original.script, force=False).write("", finished_script(changed, []))
    assert [printed_by(tmp_path / name) for name in ("run.py", "run_optimized.py", "run.py")] == ["1\n", "2\n", "1\n"]


def test_two_scripts_never_share_a_copy_and_an_edited_one_stays(tmp_path):
    script(tmp_path, "VALUE = 0\n", "model.py")
    for value, name in enumerate(["a.py", "b.py", "a.py"], 1):
        original = Candidate.read(script(tmp_path, "import model\nprint(model.VALUE)\n", name))
        changed = original.with_contents({"model.py": b"VALUE = %d\n" % value})
        Outputs(original.script, force=False).write("", finished_script(changed, []))
    assert [printed_by(tmp_path / f"{name}_optimized.py") for name in "ab"] == ["3\n", "2\n"]
    with pytest.raises(UsageError, match=r"a\.py.* needs"):
        Outputs(tmp_path / "model.py", force=False).check()
    copy = tmp_path / "model_optimized.py"
    copy.write_bytes(copy.read_bytes().replace(b"= 3", b"= 4"))
    with pytest.raises(UsageError, match="edits that would be lost"):
        Outputs(tmp_path / "a.py", force=False).check()


def test_the_main_job_with_an_argument_and_a_data_file(tmp_path, monkeypatch):
    main = BY_PATH + "import sys\nprint(m.sweep(int(sys.argv[1]), float(open('size.txt').read())))\n"
    original = project(tmp_path, main)
    (tmp_path / "size.txt").write_text("0.001")
    monkeypatch.chdir(tmp_path)
    with forked_trials.forked_trials():
        result = tc_optimize.optimize("run.py", ["1500"], only=["jit"], budget=150)
        assert (result.verdict, result.copies) == ("equal", [os.path.join("lab", "model_optimized.py")])
        assert [x.hypothesis.where for x in result.attempts] == ["line 17 of lab/model.py"]
        assert (tmp_path / "lab" / "model.py").read_text() == MODEL
        assert "+++ lab/model_optimized.py" in (tmp_path / "run_report.md").read_text()
        again = tc_optimize.optimize("run_optimized.py", ["1500"], only=["jit"])
    assert (again.optimized, again.attempts) == (None, [])
    assert b"# Measured gain" in Candidate.read(tmp_path / "run_optimized.py").modules["lab/model.py"]
    assert original == Candidate.read(original.script)


def test_a_file_gets_only_the_imports_that_it_uses(tmp_path):
    script(tmp_path, "import os\nfirst = 1\n", "model.py")
    original = Candidate.read(script(tmp_path, "import model\nsecond = 2\n"))
    program = Program(original, ["model.py"])
    first, second = (statement.value for statement in walk(program.tree, ast.Assign))
    patch = Patch(program, first)
    patch.wrap(first, patch.runtime("constant"))
    patch.wrap(second, patch.runtime("as_float"))
    changed = program.layout.edited(patch.finished())
    assert changed.modules["model.py"] == b"import os\nfrom tc_runtime import constant\nfirst = constant(1)\n"
    assert changed.source == b"import model\nfrom tc_runtime import as_float\nsecond = as_float(2)\n"
