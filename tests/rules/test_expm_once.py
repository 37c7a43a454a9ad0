import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.simulation import expm_once
from tc_optimize.rewriters.runtime.sparse_matrices.expm import exponential

from support.rule_harness import Study

PRELUDE = """\
import numpy as np
import scipy.linalg
import tensorcircuit as tc
from scipy.linalg import expm

K = tc.set_backend("numpy")
tc.set_dtype("complex128")
H = tc.quantum.PauliStringSum2Dense([[1, 2, 0, 3], [3, 3, 1, 0], [0, 2, 0, 0]], [1.0, 0.4, 0.7])
psi = tc.Circuit(4).state()
"""

SOURCE = """
def spellings():
    for t in (0.0, 0.3, 0.9):
        print((expm(-1j * t * H) @ psi).real.tolist())
        exponent = -t * H
        print(np.trace(K.expm(exponent)).real, propagator(H, t)[0, 0].real)
    print([float(abs(scipy.linalg.expm(H * t / 2j)[0, 4])) for t in (1, 2)])


def propagator(matrix, time):
    return expm(-1j * matrix * time)


spellings()
"""


def test_rewrites(tmp_path):
    study = Study(tmp_path, expm_once.RULE, SOURCE, PRELUDE)
    for text in (
        "exponential(expm, -1j, t, H, on=psi)",
        "exponential(K.expm, exponent)",
        "exponential(scipy.linalg.expm, H, t, 1 / (2j))[0, 4]",
        "return exponential(expm, -1j, matrix, time)",
    ):
        assert text in study.after("spellings")
    study.assert_same_numbers(["spellings"])


@pytest.mark.parametrize(
    "source",
    [
        "print(expm(-1j * psi[0] * H))",
        "for t in range(9):\n    print(expm(-1j * psi[0] * (H + t * H @ H)))",
        "for t in range(9):\n    H = H @ H\n    print(expm(-1j * t * H))",
    ],
)
def test_leaves_alone(tmp_path, source):
    assert not expm_once.find(Program(Candidate(tmp_path / "run.py", (PRELUDE + source).encode(), {})))


RANDOM = np.random.default_rng(0).normal(size=(5, 5, 2)) @ [1, 1j]
HERMITIAN = RANDOM + RANDOM.conj().T


@pytest.mark.parametrize(
    ("matrix", "is_left_to_expm"),
    [
        (HERMITIAN, False),
        (HERMITIAN * (1 + 2j), False),
        (RANDOM.real - RANDOM.real.T, False),
        (np.array([[0, 1], [1, 0]]), False),
        (HERMITIAN - 1e-10j * np.diag(range(5)), True),
        (np.array([[0.0, 1.0], [0.0, 0.0]]), True),
        (np.zeros((3, 3)), True),
    ],
)
def test_agrees_with_expm(matrix, is_left_to_expm):
    calls = []

    def expm(exponent):
        calls.append(exponent)
        return scipy.linalg.expm(exponent)

    for number in (0.3, -0.7j):
        expected, block = scipy.linalg.expm(number * matrix), RANDOM[: len(matrix), :3]
        found = exponential(expm, number, matrix)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, atol=1e-13)
        np.testing.assert_allclose(exponential(expm, number * matrix, on=block), expected @ block, atol=1e-13)
    assert bool(calls) == is_left_to_expm


def test_sees_a_change_in_place():
    matrix = HERMITIAN.copy()
    exponential(scipy.linalg.expm, 1j, matrix)
    matrix[1, 1] += 1e-9
    np.testing.assert_allclose(exponential(scipy.linalg.expm, 1j, matrix), scipy.linalg.expm(1j * matrix), 0, 1e-13)


def test_gradient():
    def amplitude(t):
        return exponential(jax.scipy.linalg.expm, -1j, t, HERMITIAN, on=jnp.eye(5)[0])[1].real

    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(amplitude))(0.4)
    np.testing.assert_allclose(slope, (-1j * HERMITIAN @ scipy.linalg.expm(-0.4j * HERMITIAN))[1, 0].real)
