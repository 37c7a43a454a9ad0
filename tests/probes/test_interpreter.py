"""--python: trials in an environment without tc-optimize."""

import sysconfig
import venv

import pytest

import tc_optimize
from tc_optimize.probes.errors import UsageError

from support.rule_harness import script


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "my env", symlinks=True)
    (packages,) = tmp_path.glob("my env/lib/python*/site-packages")
    return tmp_path / "my env/bin/python", packages


def test_a_script_runs_with_what_only_its_environment_has(tmp_path, environment):
    python, packages = environment
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "only_here.py").write_text("QUBITS = 3")
    (packages / "tc_optimize.py").write_text("raise ImportError")
    path = script(tmp_path, "import only_here, tensorcircuit as tc\ntc.Circuit(only_here.QUBITS).h(0)\n")
    assert tc_optimize.profile(path, python=python).profile.qubits == 3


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
