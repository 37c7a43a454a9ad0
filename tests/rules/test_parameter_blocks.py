import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.gates import parameter_blocks
from tc_optimize.rewriters.snippets.in_blocks import in_blocks

from support.rule_harness import Study

SOURCE = """
def counter(x):
    '''Its docstring stays first.'''
    c, k = tc.Circuit(2), 0
    for i in range(8):
        c.rx(i % 2, theta=x[k])
        k += 1
    return c


def reshaped(x):
    x = x.reshape(4, 2)
    c = tc.Circuit(2)
    for layer in range(4):
        for i in range(2):
            c.ry(i, theta=2 * x[layer][i])
    return c


def rebound(x):
    c = tc.Circuit(2)
    for i in range(2):
        c.rx(i, theta=x[0])
        x = x[1:]
    return c


def loss(x):
    return sum(K.real(build(x).state()[0]) for build in (counter, reshaped, rebound))


# Traced as for a compile, which would take long.
print(jax.eval_shape(jax.grad(loss), np.linspace(0.1, 0.8, 8)).shape)
print(loss(np.linspace(0.1, 0.8, 8)))
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("parameter_blocks"), parameter_blocks.RULE, SOURCE)


@pytest.mark.parametrize(
    "text",
    [
        "x_blocks = in_blocks(x)\n    for i in range(8):\n        c.rx(i % 2, theta=x_blocks[k])",
        "c = tc.Circuit(2)\n    x_blocks_2 = in_blocks(x)\n",
        "theta=2 * x_blocks_2[layer, i]",
        "c.rx(i, theta=x[0])\n        x = x[1:]",
    ],
)
def test_rewrites_unless_the_array_changes(study, text):
    assert text in study.after("counter")


def test_numbers_stay(study):
    study.assert_same_numbers(["counter"])


def test_does_not_find_its_own_output(study):
    assert not parameter_blocks.find(Program(study.proposals("counter")[0].candidate))


def test_blocks_have_the_values_and_gradients_of_slices():
    def picked(x, cut, traced):
        x = cut(x)
        indices = [2, -1, 40, traced, np.s_[3:6], np.s_[1:4], np.s_[4:2], np.s_[::2], np.s_[2::-1], np.s_[6:9]]
        return sum(((at + 1) * jnp.sin(x[index]) * jnp.cumsum(x[index])).sum() for at, index in enumerate(indices))

    run = jax.jit(jax.value_and_grad(picked), static_argnums=1)
    for ours, theirs in zip(*(run(np.linspace(0, 1, 8), cut, 3) for cut in (in_blocks, jnp.asarray)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_nested_lists_take_joined_indices():
    assert in_blocks([[1, 2], [3, 4]])[1, 0] == 3
