"""The rule for jits that are built or traced again and again."""

from tc_optimize.rewriters.rules.jit import share_programs

from support.rule_harness import Study

SOURCE = """
from functools import partial


def energy(x, sites):
    c = tc.Circuit(2)
    for q in sites:
        c.ry(q % 2, theta=x * q)
    return K.real(c.expectation_ps(z=[0]))


def rebuilt():
    return [float(K.jit(lambda x: energy(x, [2 * k]))(0.3)) for k in range(6)]


def static():
    @partial(jax.jit, static_argnames="sites")
    def cost(x, sites):
        return energy(x, sites)

    return [float(cost(0.3, (2 * k,))) for k in range(6)]


def with_options():
    cost = jax.jit(energy, static_argnums=1, keep_unused=True)
    return [float(cost(0.3, (2 * k,))) for k in range(6)]


def inspected():
    cost = jax.jit(partial(energy), static_argnums=1)
    return [float(cost(0.3, (2 * k,))) for k in range(6)], bool(cost.eval_shape)


def seldom():
    cost = jax.jit(lambda x, k: energy(x, [k]), static_argnums=1)
    return [float(cost(0.3, k % 2)) for k in range(6)]


def other_shapes():
    cost = jax.jit(lambda x: energy(x.sum(), [2]))
    return [float(cost(np.ones(k))) for k in range(6)]


print(rebuilt(), static(), with_options(), inspected(), seldom(), other_shapes())
"""


def test_jits_that_keep_being_staged_share_programs(tmp_path):
    study = Study(tmp_path, share_programs.RULE, SOURCE)
    assert "shared_programs(K.jit(lambda x: energy(x, [2 * k])))(0.3)" in study.after("rebuilt")
    assert "partial(shared_programs, static_argnames='sites')\n    @partial(jax.jit," in study.after("static")
    assert "options" in study.reasons("with_options")
    assert "more than call" in study.reasons("inspected")
    assert not study.proposals("seldom")
    assert not study.proposals("other_shapes")
    study.assert_same_numbers(["rebuilt", "static"])
