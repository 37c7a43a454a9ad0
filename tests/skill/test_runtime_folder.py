"""The folder tc_runtime, which the optimized scripts of a directory share."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters import runtime
from tc_optimize.rewriters.editing.bundle_runtime import runtime_files
from tc_optimize.skill.output.runtime_folder import RuntimeFolder
from tc_optimize.skill.output.write_files import Outputs, finished_script

VERSION = b"VERSION = %d\n" % runtime.VERSION
OLDER = {"tc_runtime/__init__.py": b"VERSION = 0\n", "tc_runtime/gone.py": b""}
OURS = {"tc_runtime/__init__.py": VERSION, "tc_runtime/part/engine.h": b"// new"}


def deliver(folder, files, name="run.py", source=b"pass\n", force=False):
    (folder / name).touch()
    Outputs(folder / name, force).write("", finished_script(Candidate(folder / name, source, dict(files)), []))


def names_in(folder):
    return sorted(str(x.relative_to(folder)) for x in folder.rglob("*") if x.is_file() and x.name != "checksums.json")


def test_a_script_runs_from_its_folder_alone_and_builds_nothing(tmp_path):
    source = b"import tc_runtime\nc = tc_runtime.CompiledCircuit(2)\nc.x(0)\nprint(tc_runtime.__file__, c.state()[2])\n"
    deliver(tmp_path, runtime_files(), source=source)
    bare = {"PATH": "", "HOME": str(tmp_path / "nowhere")}
    done = subprocess.run([sys.executable, tmp_path / "run_optimized.py"], env=bare, capture_output=True, text=True)
    assert done.stdout == f"{tmp_path / 'tc_runtime' / '__init__.py'} (1+0j)\n"
    assert "XLA engine" not in done.stderr
    deliver(tmp_path, runtime_files(), "other.py")  # caches and bytecode are no edits


def test_an_older_version_is_replaced_whole(tmp_path):
    deliver(tmp_path, OLDER)
    deliver(tmp_path, OURS, "other.py")
    assert names_in(tmp_path / "tc_runtime") == ["__init__.py", "part/engine.h"]
    assert (tmp_path / "run_optimized.py").exists()


def test_a_newer_version_stays(tmp_path):
    deliver(tmp_path, {"tc_runtime/__init__.py": b"VERSION = 9999\n"})
    deliver(tmp_path, OURS)
    assert names_in(tmp_path / "tc_runtime") == ["__init__.py"]


@pytest.mark.parametrize("edited", ["part/engine.h", "mine.py", "checksums.json"])
def test_an_edited_runtime_stays(tmp_path, edited):
    deliver(tmp_path, OURS)
    (tmp_path / "tc_runtime" / edited).write_text("mine")
    with pytest.raises(UsageError, match="edits that would be lost"):
        deliver(tmp_path, OURS)
    assert (tmp_path / "tc_runtime" / edited).read_text() == "mine"


def test_other_line_ends_are_no_edit(tmp_path):
    deliver(tmp_path, OURS)
    (tmp_path / "tc_runtime" / "__init__.py").write_bytes(VERSION.replace(b"\n", b"\r\n"))
    deliver(tmp_path, OURS)
    assert (tmp_path / "tc_runtime" / "__init__.py").read_bytes() == VERSION


@pytest.mark.parametrize(("installed", "is_written"), [(VERSION, False), (b"VERSION = 0\n", True)])
def test_none_is_written_if_python_has_this_version(tmp_path, monkeypatch, installed, is_written):
    (tmp_path / "site" / "tc_runtime").mkdir(parents=True)
    (tmp_path / "site" / "tc_runtime" / "__init__.py").write_bytes(installed)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert bool(RuntimeFolder(tmp_path, sys.executable).changes(OURS)[0]) == is_written


def test_no_folder_of_the_runtime_hides_a_public_name():
    entries = {name.split("/")[1].removesuffix(".py") for name in runtime_files()}
    names = [name for names in runtime.PUBLIC.values() for name in names]
    assert entries.isdisjoint(names)
    assert all(callable(getattr(runtime, name)) for name in names)


def test_a_wheel_holds_every_file_of_the_runtime():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    patterns, root = project["tool"]["setuptools"]["package-data"]["*"], Path(runtime.__file__).parent
    packages = [path.parent for path in root.rglob("__init__.py")]
    shipped = {path for package in packages for pattern in ["*.py", *patterns] for path in package.glob(pattern)}
    assert {root / name.partition("/")[2] for name in runtime_files()} <= shipped
