import pytest

from tc_optimize.rewriters.rules.jit import compile_once

from support.rule_harness import Study

SOURCE = """
from functools import partial


def energy(p, h, n=2):
    c = tc.Circuit(n)
    c.rx(0, theta=p * h)
    return K.real(c.expectation_ps(z=[0]))


def decorated(h):
    def cost(p):
        return energy(p, h)

    @K.jit
    def gradient(p):
        return jax.grad(cost)(p)

    print(gradient(0.3), gradient(0.4))


def per_restart():
    for h in (0.5, 1.0, 1.5):
        vg = jax.jit(jax.value_and_grad(lambda p: energy(p, h)))
        print(*vg(0.3))


def reads_field(p):
    return energy(p, field)


def rebinds_a_global():
    global field
    for field in (0.5, 1.0, 1.5):
        g = K.jit(K.grad(reads_field))
        print(g(0.3))


def static_float():
    @partial(jax.jit, static_argnums=(1, 2))
    def f(p, h, n):
        return energy(p, h, n)

    print([float(f(0.3, h, 2)) for h in (0.5, 1.0, 1.5)])


def same_name(h):
    def slope(p):
        return jax.grad(energy)(p, h)

    slope = K.jit(slope)
    print(slope(0.3), slope(0.4))


def frees_its_closure(h):
    def cost(p):
        return energy(p, h)

    slope = K.jit(jax.grad(cost))
    print(slope(0.3), slope(0.4))
    del cost


class Solver:
    def __init__(self, model):
        self.model = model

    def run(self, h):
        cost = K.jit(lambda p: self.model(p, h))
        print(cost(0.3))


class Retuned:
    def measure(self):
        print(K.jit(lambda p: energy(p, self.h))(0.3))


solver, retuned = Solver(energy), Retuned()
for retuned.h in (0.5, 1.0, 1.5):
    solver.run(2 * retuned.h), retuned.measure()


def wraps_itself_again():
    def slope(p):
        return energy(p, 1.0)

    for _ in range(3):
        slope = K.jit(jax.grad(slope))
        print(slope(0.3))


def captures_a_new_list():
    for h in (0.5, 1.0):
        table = {}
        table["h"] = h
        print(K.jit(lambda p: energy(p, table["h"]))(0.3))


def built_once():
    f = K.jit(lambda p: energy(p, 1.0))
    print(f(0.1), f(0.2))


for strength in (0.5, 1.0, 1.5):
    decorated(strength), same_name(strength), frees_its_closure(strength)
wraps_itself_again()
per_restart(), rebinds_a_global(), static_float(), captures_a_new_list(), built_once()
"""

HITS = {
    "decorated": "def decorated(h):\n    gradient = functools.partial(compiled_gradient, h)",
    "per_restart": "vg = functools.partial(compiled_vg, h)",
    "rebinds_a_global": "def compiled_g(field, *args, **kwargs):\n    def reads_field(p):",
    "same_name": "def same_name(h):\n    slope = functools.partial(compiled_slope, h)",
    "Solver": "cost = with_values(compiled_cost, self, h)",
    "static_float": "static_argnums=(2,)",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("once"), compile_once.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize(
    "case", ["captures_a_new_list", "built_once", "wraps_itself_again", "Retuned", "frees_its_closure"]
)
def test_leaves_alone(study, case):
    assert not study.proposals(case)


def test_numbers_stay(study):
    study.assert_same_numbers(HITS)
