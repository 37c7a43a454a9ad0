"""The runtime on versions of the libraries that it has not been tested with."""

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters import runtime
from tc_optimize.rewriters.runtime import library_versions
from tc_optimize.rewriters.runtime.stand_ins import STAND_INS


@pytest.fixture(autouse=True)
def _ask_anew():
    library_versions.is_in_range.cache_clear()
    yield
    library_versions.is_in_range.cache_clear()


@pytest.mark.parametrize(("module", "version"), [(jax, "0.6.1"), (jax, "0.99.0.dev1"), (tc, "0.12.0"), (tc, "2.0")])
def test_outside_its_range_tensorcircuit_runs_and_one_line_says_so(module, version, monkeypatch, capsys):
    monkeypatch.setattr(module, "__version__", version)

    @runtime.gathered
    def energy(theta):
        c = runtime.CompiledCircuit(3, without="memory")
        assert type(c) is tc.Circuit
        c.rx(1, theta=theta)
        return runtime.adjoint_expectation(c, tc.quantum.PauliStringSum2COO([[0, 3, 0]], [1.0]))

    with tc.runtime_backend("numpy"):
        np.testing.assert_allclose(energy(0.4), np.cos(0.4), rtol=1e-6)
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{module.__name__} {version} is untested" in line


def test_a_variable_turns_that_off(monkeypatch, capsys):
    monkeypatch.setattr(jax, "__version__", "0.99.0")
    monkeypatch.setenv(library_versions.ON_ANY_VERSION, "1")
    assert type(runtime.CompiledCircuit(3)) is not tc.Circuit
    assert not capsys.readouterr().err


def test_each_stand_in_has_a_public_name():
    assert STAND_INS.keys() <= {name for names in runtime.PUBLIC.values() for name in names}
