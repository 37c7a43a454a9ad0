"""`tc-optimize apply`, and `-m pytest`, which delivers the same kind of patch."""

import json
import os
import subprocess
import sys

import pytest

import tc_optimize
from tc_optimize.probes.errors import ScriptError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.editing.bundle_runtime import runtime_files
from tc_optimize.skill.cli.main import main
from tc_optimize.skill.output import runtime_folder
from tc_optimize.skill.output.write_files import Outputs, finished_script

from support.forked_trials import forked_trials
from support.rule_harness import script

FILES = {
    "run.py": b'\xef\xbb\xbf"""About."""\r\n\r\n# Mine.\r\nimport lab.model\r\nprint(1)\r\n\r\n',
    "src/lab/__init__.py": b"",
    "src/lab/model.py": b"# coding: latin-1\n# \xe9\r\nif True:\n\tVALUE = 1",
    'src/lab/my "é" file.py': b"OTHER = 1\n",
}
APPLIED = {
    "run.py": FILES["run.py"].replace(b"print(1)", b"print(2)"),
    "src/lab/__init__.py": b"",
    "src/lab/model.py": b"# coding: latin-1\n# \xe9\r\nfrom tc_runtime import VERSION\nif True:\n\tVALUE = 2",
    'src/lab/my "é" file.py': b"OTHER = 2\n",
}


def git(*words, **options):
    return subprocess.run(["git", *words], check=True, capture_output=True, **options).stdout


def state(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if ".git" not in path.parts}


@pytest.fixture
def searched(tmp_path, monkeypatch):
    """A repository as a search leaves it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtime_folder, "build_engine", lambda *_: None)
    git("init")
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "src/lab/model.py").chmod(0o750)
    original = Candidate.read(tmp_path / "run.py")
    best = original.with_contents({name: content for name, content in APPLIED.items() if content})
    best.files.update(runtime_files())
    Outputs(original.script, force=False).write("", finished_script(best, []), modules=list(FILES))
    return tmp_path


def assert_applied(folder):
    assert {name: (folder / name).read_bytes() for name in APPLIED} == APPLIED
    assert (folder / "src/lab/model.py").stat().st_mode & 0o777 == 0o750
    runtime_folder.RuntimeFolder(folder / "src").check(force=False)
    assert (folder / "src/tc_runtime/__init__.py").read_bytes() == runtime_files()["tc_runtime/__init__.py"]


def test_the_files_keep_their_encoding_line_ends_and_permissions(searched, capsys):
    assert main(["apply", "run.py", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runtimes"] == ["src/tc_runtime"]
    assert_applied(searched)
    assert not [*searched.rglob("*_optimized*"), *searched.rglob(".tc-optimize*")]
    assert main(["apply", "run.py"]) == 2
    assert "No verified changes" in capsys.readouterr().err


def test_the_patch_does_the_same(searched, capsysbinary):
    before = state(searched)
    assert main(["apply", "--diff", "run.py"]) == 0
    assert state(searched) == before
    git("apply", input=capsysbinary.readouterr().out)
    (searched / "src/lab/model.py").chmod(0o750)  # Git keeps only the bit for executing
    assert_applied(searched)


@pytest.mark.parametrize("name", [*FILES, "run_optimized.py", "src/lab/model_optimized.py"])
def test_a_file_that_has_changed_is_refused(searched, capsys, name):
    with open(searched / name, "ab") as file:
        file.write(b"\n# later\n")
    before = state(searched)
    assert main(["apply", "run.py"]) == 2
    assert f"{name} has changed since the search" in capsys.readouterr().err
    assert state(searched) == before


def test_it_replaces_all_files_or_none(searched, monkeypatch, capsys):
    before, replace = state(searched), os.replace

    def fail_at_the_last(draft, path):
        if path.name.endswith("file.py"):
            raise PermissionError(13, "Permission denied")
        replace(draft, path)

    monkeypatch.setattr(os, "replace", fail_at_the_last)
    assert main(["apply", "run.py"]) == 2
    assert "Nothing was applied" in capsys.readouterr().err
    assert state(searched) == before


def test_a_notebook_keeps_its_text_and_loses_the_loader(tmp_path):
    code = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "id": "a"}
    cells = [
        code | {"source": ["import model\n", "x = 1"]},
        {"cell_type": "markdown", "metadata": {}, "source": ["Hi"]},
    ]
    cells[1]["id"] = "b"
    document = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    path = script(tmp_path, json.dumps(document, indent=1), "study.ipynb")
    script(tmp_path, "VALUE = 1\n", "model.py")
    original = Candidate.read(path)
    best = original.with_contents({path.name: original.source.replace(b"x = 1", b"x = 2"), "model.py": b"VALUE = 2\n"})
    Outputs(path, force=False).write("", finished_script(best, []))
    assert main(["apply", str(path)]) == 0
    cells[0]["source"][1] = "x = 2"
    assert (json.loads(path.read_text()), (tmp_path / "model.py").read_text()) == (document, "VALUE = 2\n")


MODEL = """\
    import tensorcircuit as tc

    tc.set_dtype("complex128")

    def polarization(angle):
        c = tc.Circuit(8)
        for i in range(160):
            c.ry(i % 8, theta=angle / 20)
            c.cz(i % 8, (i + 1) % 8)
        return c.expectation_ps(z=[0]).real
"""
TESTS = """\
    import pytest
    import tensorcircuit as tc
    from lab.model import polarization

    def test_without_a_turn():
        assert polarization(0.0) == pytest.approx(tc.Circuit(2).expectation_ps(z=[0]).real)

    @pytest.mark.parametrize("step", range(25))
    def test_it_is_even(step):
        assert polarization(0.1 * step) == pytest.approx(polarization(-0.1 * step))
"""


@pytest.fixture
def tested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("lab", "tests"):
        (tmp_path / folder).mkdir()
    script(tmp_path, "", "lab/__init__.py")
    script(tmp_path, MODEL, "lab/model.py")
    return script(tmp_path, TESTS, "tests/test_model.py")


def test_the_code_under_test_is_optimized_as_a_patch(tested, tmp_path):
    git("init")
    before = state(tmp_path)
    with forked_trials():
        assert main(["-m", "pytest", "tests/test_model.py", "-q", "--only", "compiler", "--budget", "900"]) == 0
    assert {path.name for path in state(tmp_path).keys() - before.keys()} == {
        "test_model_optimized.patch",
        "test_model_report.md",
    }
    git("apply", "tests/test_model_optimized.patch")
    assert [path.name for path, content in before.items() if state(tmp_path)[path] != content] == ["model.py"]
    assert "c = CompiledCircuit(8)" in (tmp_path / "lab/model.py").read_text()
    assert (tmp_path / "tc_runtime/__init__.py").exists()
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "without_a_turn"], check=True)


def test_a_failing_test_is_named(tested):
    tested.write_text("def test_it():\n    assert 1 == 2, 'no'\n")
    with pytest.raises(ScriptError, match=r"test_model\.py::test_it fails: AssertionError: no"):
        tc_optimize.profile("pytest", ["tests"], module=True)
