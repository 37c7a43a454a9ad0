"""The drop-in for MPSCircuit, against TensorCircuit's own."""

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime import CompiledMPSCircuit, gathered
from tc_optimize.rewriters.runtime.engines.mps import truncating
from tc_optimize.rewriters.runtime.library_versions import mps_normalizing_power

GATES = {1: ["h", "rx", "ry", "rz"], 2: ["cnot", "cz", "rzz", "rxx", "iswap", "swap"]}


@pytest.fixture(autouse=True)
def double_precision():
    tc.set_backend("numpy")
    tc.set_dtype("complex128")


def results(make, seed, qubits, gates, rules, angle=1.0):
    random, c, found = np.random.default_rng(seed), make(qubits), []
    c.set_split_rules(rules)
    for q in range(qubits):
        c.ry(q, theta=angle * (q + 1))
    for at in range(gates):
        name, first = random.choice(GATES[1 + at % 2]), int(random.integers(qubits - 2))
        sites = [first, first + int(random.choice([1, 1, 2]))][: 1 + at % 2]
        getattr(c, name)(*sites, **({"theta": angle * random.normal()} if name[0] in "ri" else {}))
        if at % 5 == 4:
            found.append(c.expectation_ps(z=[first], x=[first + 2]))
    found.append(c.expectation((tc.gates.any(np.arange(16.0).reshape(4, 4) / 9), [1, 2])))
    return found, c


@pytest.mark.parametrize("bond", [None, 2, 4, 8, 16])
@pytest.mark.parametrize("seed", range(5))
def test_results_agree_whether_or_not_a_bond_is_truncated(seed, bond):
    (ours, c), (theirs, stock) = (
        results(make, seed, 8, 8 * (seed + 1), {"max_singular_values": bond})
        for make in (CompiledMPSCircuit, tc.MPSCircuit)
    )
    np.testing.assert_allclose([*ours, *c.wavefunction()], [*theirs, *stock.wavefunction()], atol=1e-10)
    is_exact = abs(stock._fidelity - 1) < 1e-12
    assert type(c) is CompiledMPSCircuit if bond in (None, 16) else is_exact or type(c) is tc.MPSCircuit


def test_a_wide_shallow_one_needs_no_state_vector():
    (ours, c), (theirs, stock) = (results(make, 0, 40, 60, {}) for make in (CompiledMPSCircuit, tc.MPSCircuit))
    np.testing.assert_allclose(ours, theirs, atol=1e-10)
    assert type(c) is CompiledMPSCircuit
    np.testing.assert_allclose(c.amplitude("0" * 40), stock.amplitude("0" * 40), rtol=1e-8)
    np.testing.assert_allclose(c.proj_with_mps(stock), 1)
    assert type(c) is CompiledMPSCircuit


@pytest.mark.parametrize(
    "read",
    [
        lambda c: c.proj_with_mps(c),
        lambda c: c.get_bond_dimensions(),
        lambda c: c.expectation((tc.gates.z(), [0]), other=c.conj()),
        lambda c: c.get_quvector().eval().ravel(),
        lambda c: (c.any(1, unitary=np.diag([1, 0.5])), c.cz(1, 2), c.expectation_ps(z=[2]))[-1],
        lambda c: (c.any(1, unitary=np.diag([1, 0.5])), c.expectation_ps(z=[2], normalize=True))[-1],
    ],
)
def test_other_readings_agree(read):
    ours, theirs = (read(results(make, 1, 5, 10, {})[1]) for make in (CompiledMPSCircuit, tc.MPSCircuit))
    np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_a_limit_on_the_truncation_error_hands_it_back():
    assert type(results(CompiledMPSCircuit, 1, 5, 10, {"max_truncation_err": 1e-3})[1]) is tc.MPSCircuit


def test_the_gradient_agrees():
    def cost(make, angle):
        return sum(results(make, 2, 6, 12, {"max_singular_values": 8}, angle)[0]).real

    slope = (cost(tc.MPSCircuit, 1 + 1e-6) - cost(tc.MPSCircuit, 1 - 1e-6)) / 2e-6
    tc.set_backend("jax")
    assert float(jax.jit(jax.grad(gathered(lambda x: cost(CompiledMPSCircuit, x))))(1.0)) == pytest.approx(
        slope, abs=1e-6
    )


@pytest.mark.parametrize(("seed", "bond"), [(0, 2), (1, 3)])
def test_the_truncating_engine_truncates_as_tensorcircuit_does(seed, bond):
    def read(make):
        found, c = results(make, seed, 6, 24, {"max_singular_values": bond})
        c.any(2, unitary=np.diag([1, 0.5]))
        c.cnot(5, 3)
        return [*found, c.expectation_ps(x=[2], normalize=True), c.proj_with_mps(c), *c.wavefunction()], c

    theirs, stock = read(tc.MPSCircuit)
    tc.set_backend("jax")
    ours, c = read(CompiledMPSCircuit)
    np.testing.assert_allclose(ours, theirs, atol=1e-10)
    assert type(c) is CompiledMPSCircuit and stock._fidelity < 0.999


def wall(make, angle, layers, c=None):
    c = c or make(6, split={"max_singular_values": 2})
    for layer in range(layers):
        for q in range(6):
            c.ry(q, theta=angle * (q + 1))
        for q in range(layer % 2, 5, 2):
            c.rzz(q, q + 1, theta=angle + q)
    return c


def test_the_gradient_through_truncations_agrees_and_more_layers_compile_no_more():
    def cost(make, angle, layers=6):
        c = wall(make, angle, layers)
        return (c.expectation_ps(x=[1], z=[4]) + c.expectation_ps(y=[3])).real

    slope = (cost(tc.MPSCircuit, 0.7 + 1e-6) - cost(tc.MPSCircuit, 0.7 - 1e-6)) / 2e-6
    tc.set_backend("jax")
    ours = [jax.jit(jax.grad(gathered(lambda x, n=n: cost(CompiledMPSCircuit, x, n)))) for n in (6, 12)]
    assert float(ours[0](0.7)) == pytest.approx(slope, abs=1e-6)
    assert ours[0].lower(0.7).as_text().count("gesdd") == ours[1].lower(0.7).as_text().count("gesdd") > 0


def test_an_eager_evolution_compiles_its_step_once_and_can_still_be_handed_back():
    def evolve(make):
        c, found = None, []
        for _ in range(8):
            c = wall(make, 0.4, 2, c)
            found.append(c.expectation_ps(z=[2]))
        return [*found, *c.get_bond_dimensions(), c.expectation_ps(x=[0, 5])]

    theirs, before = evolve(tc.MPSCircuit), truncating.program_of.cache_info().misses
    tc.set_backend("jax")
    np.testing.assert_allclose(evolve(CompiledMPSCircuit), theirs, atol=1e-10)
    assert 0 < truncating.program_of.cache_info().misses - before <= 2


def test_normalizing_works_where_it_is_first_used_under_jit():
    def cost(make, angle):
        return wall(make, angle, 4).expectation_ps(z=[2], normalize=True).real

    expected = cost(tc.MPSCircuit, 0.7)
    tc.set_backend("jax")
    mps_normalizing_power.cache_clear()
    assert float(jax.jit(lambda x: cost(CompiledMPSCircuit, x))(0.7)) == pytest.approx(expected, abs=1e-10)
