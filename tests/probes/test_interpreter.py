"""--python and the active environment: trials in an environment without tc-optimize."""

import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import tc_optimize
from tc_optimize.contraction.network import Network, Tree
from tc_optimize.contraction.process_pool import locally
from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.harness.protocol import Record
from tc_optimize.probes.running.interpreter import Interpreter
from tc_optimize.probes.xla.flags import is_supported
from tc_optimize.skill.options import Options
from tc_optimize.skill.supported_versions import require_supported, warnings_for
from tc_optimize.skill.trees.benchmark_worker import TreeBenchmark, numbered_speed

from support.rule_harness import script


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "my env", symlinks=True)
    (packages,) = tmp_path.glob("my env/lib/python*/site-packages")
    return tmp_path / "my env/bin/python", packages


def test_a_script_runs_with_what_only_its_environment_has(tmp_path, environment, monkeypatch):
    python, packages = environment
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "only_here.py").write_text("QUBITS = 3")
    (packages / "tc_optimize.py").write_text("raise ImportError")
    path = script(tmp_path, "import only_here, tensorcircuit as tc\ntc.Circuit(only_here.QUBITS).h(0)\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(python.parents[1]))
    said = []
    assert tc_optimize.profile(path, progress=said.append).profile.qubits == 3
    assert str(python) in said[0]


def test_an_environment_without_tensorcircuit_is_passed_over(environment, monkeypatch):
    python, packages = environment
    monkeypatch.setenv("CONDA_PREFIX", str(python.parents[1]))
    assert Options().interpreter == sys.executable
    (packages / "tensorcircuit.py").touch()
    assert Options().interpreter == str(python)
    assert Options(ray="auto").interpreter == sys.executable
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert Options().interpreter == sys.executable


def test_flags_are_checked_and_trees_are_timed_there(environment):
    python, packages = environment
    flag = "--xla_backend_optimization_level=0"
    assert not is_supported(flag, Record(python=str(python)))  # it has no XLA
    (packages / "numpy").symlink_to(Path(sysconfig.get_path("purelib"), "numpy"))
    (packages / "numpy.libs").symlink_to(Path(sysconfig.get_path("purelib"), "numpy.libs"))
    job = TreeBenchmark(Network(((0,), (0,)), (), (2,)), Tree(((0, 1),)), "complex64", "numpy", False, False)
    assert list(locally(sysconfig.get_path, iter(["purelib"]), 60, 1, str(python))) == [str(packages)]
    ((_, speed),) = locally(numbered_speed, iter([(0, job)]), 60, 1, str(python))
    assert speed.steady_seconds > 0


def test_a_newer_version_gets_a_warning():
    versions = {"python": "3.10.2", "tensorcircuit-ng": "1.4.0", "jax": "7.0.0.dev3"}
    require_supported(Interpreter("python", versions))
    (warning,) = warnings_for(versions)
    assert warning.startswith("jax 7.0.0.dev3 is newer")


@pytest.mark.parametrize(
    ("versions", "says"),
    [
        ({}, r"tensorcircuit-ng is not importable \(No module named 'tensorcircuit'\)"),
        ({"tensorcircuit": "0.12.0"}, r"tensorcircuit-ng is 0\.12\.0, and tc-optimize supports tensorcircuit-ng"),
        ({"tensorcircuit": "1.11.0", "jax": "0.4.20"}, r"jax is 0\.4\.20"),
    ],
)
def test_an_unsupported_version_is_named(tmp_path, environment, versions, says):
    python, packages = environment
    for name, version in versions.items():
        (packages / f"{name}.py").write_text(f"__version__ = {version!r}")
    with pytest.raises(UsageError, match=says):
        tc_optimize.profile(script(tmp_path, ""), python=python)


@pytest.mark.parametrize(("python", "says"), [("nowhere/python", "is no program"), ("false", "cannot tell")])
def test_what_is_no_python_is_refused(tmp_path, python, says):
    with pytest.raises(UsageError, match=says):
        tc_optimize.profile(script(tmp_path, ""), python=python)
