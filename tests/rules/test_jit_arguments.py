import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tc_optimize.rewriters.rules.jit import captured_arrays, constant_arguments, stable_arguments
from tc_optimize.rewriters.snippets.captured_arrays import jit_passing_arrays
from tc_optimize.rewriters.snippets.jit_with_constants import jit_with_constants

from support.rule_harness import Study

SOURCE = """
from functools import partial

X = np.array([[0.0, 1.0], [1.0, 0.0]])
TABLE = jnp.asarray(np.linspace(0, 1, 2**14))


def z(angle):
    c = tc.Circuit(1)
    c.rx(0, theta=angle)
    return K.real(c.expectation_ps(z=[0]))


def constant_coupling():
    @partial(jax.jit, static_argnums=2)
    def energy(p, j, n):
        return z(p) * jnp.kron(j * X, X).sum() * n

    for p in (0.1, 0.2, 0.3, 0.4):
        print(energy(p, np.array([0.5, 0.7]), 2))
    print(energy(0.1, np.array([0.5, 0.8]), 2))


def changing_coupling():
    def energy(p, j):
        return z(p) * jnp.kron(j * X, X).sum()

    compiled = K.jit(energy)
    for j in (0.1, 0.2, 0.3, 0.4):
        print(compiled(j, np.array([0.5, j])))


def captures():
    weighted = K.jit(lambda p: z(p) * TABLE.sum())
    print(weighted(0.1), weighted(0.2))


def starts_as_an_integer():
    f, t = K.jit(z), 0
    for _ in range(3):
        print(f(t))
        t += 0.5


def starts_weak():
    step, state = jax.jit(lambda x: {"b": x["b"] + z(x["a"]), "a": x["a"]}), {"b": 0.0, "a": jnp.ones(())}
    for _ in range(3):
        state = step(state)
    print(state["b"])


def real_gradient_turns_complex():
    gradient = jax.jit(jax.grad(z))
    for x in (jnp.ones(()), jnp.ones((), complex)):
        print(abs(gradient(x)))


def short_batch():
    predict, xs = K.jit(K.vmap(lambda w, x: z(w * x), vectorized_argnums=1)), np.linspace(0, 1, 5)
    for start in (0, 3):
        print(predict(0.5, xs[start : start + 3]))


def short_batch_is_averaged():
    loss, xs = jax.jit(lambda x: jax.vmap(z)(x).mean()), np.linspace(0, 1, 5)
    for start in (0, 3):
        print(loss(xs[start : start + 3]))


constant_coupling(), changing_coupling(), captures(), starts_as_an_integer(), starts_weak()
real_gradient_turns_complex(), short_batch(), short_batch_is_averaged()
"""

STABLE = {
    "starts_as_an_integer": "f(1.0 * t)",
    "starts_weak": 'step(widened(state, None, "float64"))',
    "short_batch": "padded(predict, (1,), 3)(0.5, xs[start : start + 3])",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("special"), stable_arguments.RULE, SOURCE)


def embedding(study, embeds):
    """As if it had run with a JAX that does or does not compile captured arrays in."""
    twin = copy.copy(study)
    twin.record = copy.deepcopy(study.record)
    for facts in twin.record.calls:
        facts.embeds_constants = embeds
    return twin.under(captured_arrays.RULE)


@pytest.mark.parametrize("case", STABLE)
def test_signatures_are_made_stable(study, case):
    assert STABLE[case] in study.after(case)


@pytest.mark.parametrize(
    ("case", "advice"),
    [("short_batch_is_averaged", "could change the result"), ("real_gradient_turns_complex", "real")],
)
def test_advises_where_the_result_would_change(study, case, advice):
    assert not study.proposals(case)
    assert advice in study.reasons(case)


def test_only_a_constant_argument_is_built_in(study):
    constants = study.under(constant_arguments.RULE)
    assert "jit_with_constants, constant=(1,), static_argnums=2)" in constants.after("constant_coupling")
    assert not constants.proposals("changing_coupling")


def test_captured_arrays_are_passed_only_where_jax_does_not(study):
    assert "weighted = jit_passing_arrays(lambda p: z(p) * TABLE.sum()," in embedding(study, True).after("captures")
    assert not embedding(study, True).proposals("changing_coupling")
    assert not embedding(study, False).found


def test_numbers_stay(study):
    every = copy.copy(study)
    every.found = study.found + study.under(constant_arguments.RULE).found + embedding(study, True).found
    every.assert_same_numbers([*STABLE, "constant_coupling", "captures"])


def test_a_constant_that_is_changed_in_place_is_noticed():
    scaled, factors = jit_with_constants(lambda x, y: x * y.sum(), (1,)), np.ones(2)
    first = scaled(1.0, factors)
    factors[0] = 3
    assert (first, scaled(1.0, factors)) == (2, 4)
    np.testing.assert_array_equal(jax.grad(scaled, 1)(2.0, jnp.ones(2)), [2, 2])


def test_passed_arrays_serve_each_signature():
    table = np.arange(4.0)
    weighted = jit_passing_arrays(lambda x, n: {"sum": (x * table[:n]).sum()}, 2, static_argnums=1)
    assert [weighted(x, n)["sum"] for x, n in [(1.0, 3), (1.0, 4), (np.ones((2, 1)), 4)]] == [3, 6, 12]
