"""Building and caching the native engine."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime import CompiledCircuit
from tc_optimize.rewriters.runtime.engines.native import build, library


@pytest.fixture(scope="module")
def content():
    return build.compiled("float32", build.instruction_set())


@pytest.fixture
def builds(tmp_path, monkeypatch, content):
    """Empty caches, and a list of the builds, which take no time here."""
    made = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(build, "CACHE_BESIDE_SOURCE", tmp_path / "beside")
    monkeypatch.setattr(build, "compiled", lambda *what: made.append(what) or content)
    monkeypatch.setattr(library, "_library", library._library.__wrapped__)
    monkeypatch.setattr(library.jax.ffi, "register_ffi_target", lambda *args, **options: None)
    return made


def test_it_is_built_once_and_hidden_from_git(builds, tmp_path):
    assert library.library_for("complex64") and library.library_for("complex64")
    assert len(builds) == 1
    assert (tmp_path / "beside" / ".gitignore").read_text() == "*\n"


def test_a_damaged_library_is_built_again(builds, tmp_path):
    path = build.ensure_in(tmp_path / "beside", "float32")
    path.write_bytes(path.read_bytes()[:5000])
    assert library.library_for("complex64")
    assert len(builds) == 2
    assert build.cached(tmp_path / "beside", "float32", build.instruction_set()) == path


@pytest.mark.parametrize("blocked", [["beside"], ["beside", "user"]])
def test_folders_that_cannot_be_written_are_passed_over(builds, tmp_path, blocked):
    for name in blocked:
        (tmp_path / name).touch()  # even root can make no folder there
    assert library.library_for("complex64")
    assert len(list(tmp_path.rglob("*.so"))) == 2 - len(blocked)


def test_another_cpu_or_jax_gets_a_library_of_its_own(builds, monkeypatch):
    library.library_for("complex64")
    monkeypatch.setattr(build.importlib.metadata, "version", lambda _: "0.0")
    library.library_for("complex64")
    assert len(builds) == 2
    monkeypatch.setattr(build, "__cpu_features__", {})
    monkeypatch.setattr(build.platform, "machine", lambda: "aarch64")
    library.library_for("complex64")
    assert builds[2:] == [("float32", "portable")]
    monkeypatch.setenv("TC_RUNTIME_INSTRUCTIONS", "avx2")
    with pytest.raises(ValueError, match="Choose from portable"):
        library.library_for("complex64")


def test_two_processes_may_build_at_once(tmp_path):
    command = [sys.executable, "-P", build.__file__, "float32", tmp_path]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    paths = {process.communicate()[0].strip() for process in processes}
    assert [process.returncode for process in processes] == [0, 0]
    assert {str(path) for path in tmp_path.iterdir()} == {*paths, str(tmp_path / ".gitignore")}
    assert build.cached(tmp_path, "float32", build.instruction_set())


def test_without_a_compiler_xla_runs_and_one_line_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setattr(build, "CACHE_BESIDE_SOURCE", tmp_path)
    monkeypatch.setattr(library, "_library", library._library.__wrapped__)
    with tc.runtime_backend("numpy"):
        for _ in range(2):
            c = CompiledCircuit(3)
            c.rx(1, theta=0.4)
            np.testing.assert_allclose(c.expectation_ps(z=[1]), np.cos(0.4), rtol=1e-6)
    (line,) = capsys.readouterr().err.splitlines()
    assert "XLA engine, since no C++ compiler was found" in line


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize(("real", "instructions"), [("float32", build.instruction_set()), ("float64", "portable")])
def test_it_builds_without_warnings(compiler, real, instructions, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setattr(build, "_compilers", lambda: [[compiler, "-Werror"]])
    assert b"xla_evolve" in build.compiled(real, instructions)
