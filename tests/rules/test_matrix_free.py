import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tc_optimize.probes.harness.protocol import LineTime, Site
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.profile_view import Evidence
from tc_optimize.rewriters.rule import Proposal
from tc_optimize.rewriters.rules.simulation import matrix_free
from tc_optimize.rewriters.runtime.sparse_matrices.jaxpr_rewrite import formula_of
from tc_optimize.rewriters.runtime.sparse_matrices.matrix_sum import MatrixSum, dense, product, sparse

from support.rule_harness import Study, numbers_in, run_bare

MATRICES = """
from functools import reduce


def embed(op, i):
    return reduce(np.kron, [op if j == i else np.eye(2) for j in range(6)])


X = sum(embed(np.array([[0, 1], [1, 0]]), i) for i in range(6))
Y = embed(np.array([[0, -1j], [1j, 0.3]]), 2)
Z = np.zeros((64, 64))
for i in range(6):
    Z += i * embed(np.diag([1, -1]), i)
c = tc.Circuit(6)
c.ry(1, theta=0.4)
start = np.asarray(c.state())
"""

SOLVERS = """
from jax.experimental.ode import odeint


def sweep(duration=0.3):
    def hamiltonian(t, weight):
        return jnp.sin(t / duration) * X - weight * Y + Z

    return tc.timeevol.ode_evol_global(hamiltonian, start, [0.0, duration], lambda psi: psi[:4], 0.5)


def end(strength):
    field = lambda y, t: -1j * (strength * X @ y + t * jnp.dot(Y, y))
    return odeint(field, start, jnp.array([0.0, 0.3]))[-1, 0].real


print(np.asarray(sweep()).view(float).tolist())
print(jax.eval_shape(jax.grad(end), 0.7))
"""

PRODUCTS = """
from scipy.integrate import solve_ivp


def hamiltonian(t):
    h = 0.5 * Z
    for weight, term in zip((t, 1 - t), (X, Y.real)):
        h -= weight * term
    return h


def field(t, y, extra):
    return -1j * hamiltonian(t) @ y + t * extra.dot(y) - np.dot(Z, y) / 9


def energy(angle):
    c = tc.Circuit(6)
    c.rx(2, theta=angle)
    psi = c.state()
    return tc.templates.measurements.operator_expectation(c, angle * Y + Z) + (psi.conj() @ X @ psi).real


print(solve_ivp(field, (0, 0.2), start, args=(Y,)).y[:4, -1].real.tolist())
print(np.linalg.eigvalsh(hamiltonian(0.3))[0])
print(*jax.jit(jax.value_and_grad(energy))(0.4))
"""


def found_in(study, candidate=None):
    """As if every line had taken a second, which at these sizes none does."""
    program = Program(candidate or study.original)
    study.record.lines = [LineTime(Site("run.py", line), "", "steady execution", 1.0) for line in range(99)]
    return list(matrix_free.RULE.propose(Evidence(program, study.record)))


def assert_same_numbers(study, proposal):
    printed = run_bare(proposal.candidate, study.folder / "bare")
    np.testing.assert_allclose(numbers_in(printed), numbers_in(study.printed), rtol=1e-7, atol=1e-9)
    assert not any(isinstance(x, Proposal) for x in found_in(study, proposal.candidate))


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("products"), matrix_free.RULE, MATRICES + PRODUCTS)


def test_solvers(tmp_path):
    study = Study(tmp_path, matrix_free.RULE, MATRICES + SOLVERS)
    (proposal,) = found_in(study)
    assert b"return sparse_ode_evol_global(hamiltonian, start" in proposal.candidate.source
    assert b"return sparse_odeint(field, start" in proposal.candidate.source
    assert_same_numbers(study, proposal)


def test_products(products):
    (proposal,) = found_in(products)
    for text in (
        "h = 0.5 * sparse(Z)",
        "-1j * hamiltonian(t) @ y + t * sparse(extra).dot(y) - product(np.dot, sparse(Z), y)",
        "(c, angle * sparse(Y) + sparse(Z)) + (psi.conj() @ sparse(X) @ psi)",
        "eigvalsh(dense(hamiltonian(0.3)))",
    ):
        assert text in proposal.candidate.source.decode()
    assert_same_numbers(products, proposal)


@pytest.mark.parametrize(
    "change",
    [
        "X *= 2",
        "Z[0, 1] = 1",
        "alias = Y\nalias += 1",
        "def shift(matrix):\n    np.fill_diagonal(matrix, 1)\nshift(X)",
    ],
)
def test_declines_a_matrix_that_changes(products, change):
    source = products.original.source + change.encode()
    (obstacle,) = found_in(products, dataclasses.replace(products.original, source=source))
    assert "in place" in obstacle.reason


def test_leaves_small_matrices_alone(tmp_path):
    source = (MATRICES + "print(start @ X @ start)").replace("(6)", "(3)").replace("64", "8")
    assert not found_in(Study(tmp_path, matrix_free.RULE, source, "import numpy as np\nimport tensorcircuit as tc\n"))


RANDOM = np.random.default_rng(0)
A, B = (RANDOM.normal(size=(64, 64, 2)) @ [1, 1j] * (RANDOM.random((64, 64)) < 0.03) for _ in range(2))
FULL = RANDOM.normal(size=(64, 64))


@pytest.mark.parametrize(
    "use",
    [
        lambda a, b, v: (0 + 2 * a - b / 3j + FULL) @ v,
        lambda a, b, v: v @ (FULL - a) @ -b,
        lambda a, b, v: (a * v + 1) @ FULL,
        lambda a, b, v: a @ b + product(np.dot, a, FULL) + b.dot(2),
    ],
)
def test_sums_act_as_matrices(use):
    assert isinstance(sparse(A), MatrixSum) and sparse(FULL) is FULL
    np.testing.assert_allclose(dense(use(sparse(A), sparse(B), FULL[0])), use(A, B, FULL[0]), atol=1e-12)


@pytest.mark.parametrize(
    ("field", "stays_dense"),
    [
        (lambda y, t: -1j * (jnp.cos(t) * jnp.asarray(A) - t * B.real).conj() @ y, False),
        (lambda y, t: jnp.einsum("ij,j->i", jax.jit(lambda t: t * A)(t), y) + y @ B, False),
        (lambda y, t: jnp.tensordot(jnp.stack([t, 1 - t]), np.stack([A, B]), 1) @ y, False),
        (lambda y, t: t * jnp.kron(jnp.eye(32), jnp.array([[0, 1], [2, 0]])) @ y, False),
        (lambda y, t: (t * jnp.asarray(np.eye(64, k=1, dtype=int))) @ y, False),
        (lambda y, t: sum(w * jnp.asarray(x) for w, x in [(t, A), (1.0, B)]) @ y, False),
        (lambda y, t: (1 + t * A) @ y, True),
        (lambda y, t: (jnp.exp(t * A) + FULL) @ y, True),
    ],
)
def test_formula(field, stays_dense):
    with jax.enable_x64(True):
        y = FULL[0] + 1j * FULL[1]
        formula, constants = formula_of(field, y, 0.3)
        assert ("[64,64]" in str(jax.make_jaxpr(formula)(constants, y, 0.3))) == stays_dense
        np.testing.assert_allclose(jax.jit(formula)(constants, y, 0.3), jax.jit(field)(y, 0.3), atol=1e-12)


def test_formulas_are_equal_if_only_their_numbers_differ():
    def formula(wave, rate):
        return formula_of(lambda y, t: jnp.where(t < rate, wave(rate * t), 0) * A @ y, FULL[0], 0.3)[0]

    assert len({formula(jnp.sin, 0.5), formula(jnp.sin, 0.7)}) == 1
    assert formula(jnp.sin, 0.5) != formula(jnp.cos, 0.5)
