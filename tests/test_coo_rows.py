import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.sparse import BCOO
from study import Study, script

from tc_optimize.probes.candidate import Candidate
from tc_optimize.rewriters import coo_rows
from tc_optimize.rewriters.kernels.coo_rows import by_rows
from tc_optimize.rewriters.program import Program

SOURCE = """
sites = np.eye(7, dtype=int)
drive = tc.quantum.PauliStringSum2COO(2 * sites, np.arange(1.0, 8.0))
bonds = tc.quantum.PauliStringSum2COO(3 * (sites + np.roll(sites, 1, axis=1)), np.ones(7))


def pulses():
    def field(t, strength):
        return strength * K.sin(t) * drive + bonds

    def spin(strength):
        return K.real(tc.timeevol.evol_global(tc.Circuit(7), field, 0.3, strength).expectation_ps(z=[2]))

    print(*jax.jit(jax.value_and_grad(spin))(0.7))
    analog = tc.AnalogCircuit(7)
    analog.x(1)
    analog.add_analog_block(lambda t: drive, time=0.2)
    print(np.asarray(analog.state())[:6].view(float).tolist())


pulses()
"""


def test_solvers_and_blocks_give_the_same_values_and_gradients(tmp_path):
    study = Study(tmp_path, coo_rows.RULE, SOURCE)
    after = study.after("pulses")
    assert "evol_global(tc.Circuit(7), by_rows(field), 0.3, strength)" in after
    assert "add_analog_block(by_rows(lambda t: drive), time=0.2)" in after
    study.assert_same_numbers(["pulses"])


@pytest.mark.parametrize(
    "line",
    [
        "analog.add_analog_block(field, 0.2, [0, 1])",
        "analog.add_analog_block(field, time=0.2, index=[0])",
        "analog.add_analog_block(field, 0.2); analog.inverse()",
        "tc.timeevol.ode_evol_global(field, start, times, mode='raw')",
        "tc.timeevol.ode_evol_global(by_rows(field), start, times)",
        "mine.ode_evol_global(field, start, times)",
    ],
)
def test_a_matrix_with_other_uses_is_left_alone(tmp_path, line):
    source = f"import tensorcircuit as tc\nh = tc.quantum.PauliStringSum2COO([[1]])\n{line}\n"
    assert not coo_rows.find(Program(Candidate.read(script(tmp_path, source))))


@pytest.mark.parametrize("shape", [(12,), (12, 3)])
def test_repeated_and_unused_entries_count_as_in_jax(shape):
    rng = np.random.default_rng(0)
    rows = rng.permutation([*range(12)] * 3 + [0, 5, 12, 12])
    matrix = BCOO((jnp.array(rng.normal(size=40)), jnp.array([rows, rng.integers(0, 4, 40)]).T), shape=(12, 12))
    vectors, gathering = rng.normal(size=shape), by_rows(lambda: matrix)()
    assert not isinstance(gathering, BCOO)
    np.testing.assert_allclose(gathering @ vectors, matrix.todense() @ vectors, rtol=1e-4, atol=1e-5)


def test_dense_and_uneven_matrices_pass_unchanged():
    for matrix in (jnp.eye(8), BCOO.fromdense(jnp.zeros((8, 8)).at[0].set(1.0))):
        assert by_rows(lambda given: given)(matrix) is matrix


def test_a_sum_with_traced_factors_is_applied_by_rows():
    one, other = BCOO.fromdense(jnp.eye(8)), BCOO.fromdense(jnp.eye(8)[::-1])
    field = by_rows(lambda t: t * one + other)
    assert "bcoo_dot" not in str(jax.make_jaxpr(lambda t: field(t) @ jnp.ones(8))(0.5))
