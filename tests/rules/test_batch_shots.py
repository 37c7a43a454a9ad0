import jax
import numpy as np
import pytest
import tensorcircuit as tc
from rules.test_dense_states import PRELUDE

from tc_optimize.rewriters.rules.simulation import batch_shots
from tc_optimize.rewriters.runtime.circuit.pure_state import CompiledCircuit
from tc_optimize.rewriters.runtime.helpers.shots import shots_of

from support.rule_harness import Study

SOURCE = """
def shots():
    K.set_random_state(3)
    c = tc.Circuit(3)
    c.rx(range(3), theta=[1.0, 1.5, 2.0])
    print([c.measure(2, 0)[0] for _ in range(6)])
    print([c.sample(allow_state=True)[0] for _ in range(3)])
    c.sample(batch=4, allow_state=True)
    m = tc.MPSCircuit(2)
    m.h(0)
    print(m.measure(0)[0])


shots()
"""


def test_rewrites_the_calls_that_gain(tmp_path):
    study = Study(tmp_path, batch_shots.RULE, SOURCE, PRELUDE)
    after = study.after("shots")
    for text in ("shots_of(c).measure(2, 0)", "shots_of(c).sample(allow_state", " c.sample(batch=4", "(m.measure(0)"):
        assert text in after
    study.assert_same_numbers(["shots"])
    assert not Study(tmp_path, batch_shots.RULE, candidate=study.proposals("shots")[0].candidate).found


def drawn(make, on):
    backend, status = tc.backend, np.random.default_rng(0).random((8, 3))
    backend.set_random_state(1)
    c = make(3)
    c.rx(range(3), theta=[1.0, 1.5, 2.0])
    c.cnot(0, 2)
    found = [on(c).measure(2, 0, with_prob=True) for _ in range(4)] + [on(c).measure_jit(1, status=status[0])]
    c.cnot(2, 1)
    found += [on(c).perfect_sampling(row) for row in status]
    c.any(0, unitary=np.diag([0.9, 0.5]))
    found += [on(c).sample(random_generator=backend.get_random_state(2)), on(c).sample(8, status=status)]
    found += [on(c).sample(20, format="count_vector", random_generator=backend.get_random_state(3))]
    return found, backend.implicit_randu()


@pytest.mark.parametrize("make", [tc.Circuit, CompiledCircuit])
def test_the_same_shots_are_drawn(make):
    with tc.runtime_backend("numpy"), tc.runtime_dtype("complex128"):
        found, expected = drawn(make, shots_of), drawn(tc.Circuit, lambda c: c)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), found, expected)


def test_a_trace_gets_the_circuit_itself():
    with tc.runtime_backend("jax"):
        c = tc.Circuit(1)
        assert shots_of(c) is not c
        assert jax.jit(lambda: shots_of(c) is c)()
