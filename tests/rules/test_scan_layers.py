import pytest

from tc_optimize.rewriters.rules.loops import scan_layers

from support.rule_harness import Study

SOURCE = """
scales = [0.5, 1.0, 1.5]


def ring(c, angles):
    c.ry(range(2), theta=angles)
    c.cnot(0, 1)


def indexed(p):
    c = tc.Circuit(2)
    for layer in range(3):
        ring(c, scales[layer] * p[2 * layer : 2 * (layer + 1)])
    return c


def counter(p):
    c = tc.Circuit(2)
    k = 0
    for _ in range(2):
        for q in range(2):
            c.rx(q, theta=p[k])
            k += 1
        c.cz(0, 1)
    c.ry(0, theta=p[k])
    return c


def zipped(p):
    c = tc.Circuit(2)
    for i, (a, b) in enumerate(p.reshape(3, 2)):
        c.rx(0, theta=a)
        c.rzz(0, 1, theta=b * i)
    return c


def alternating(p):
    c = tc.Circuit(2)
    for layer in range(4):
        c.rx(layer % 2, theta=p[layer])
    return c


def branching(p):
    c = tc.Circuit(2)
    for layer in range(3):
        c.rx(0, theta=p[layer] if layer else 0.2)
    return c


def collecting(p):
    c = tc.Circuit(2)
    seen = []
    for layer in range(3):
        c.rx(0, theta=p[layer])
        seen.append(c.state())
    return c


def mutating(c, p):
    for layer in range(3):
        c.rx(0, theta=p[layer])


def caller(p):
    c = tc.Circuit(2)
    mutating(c, p)
    return c


for build in (indexed, counter, zipped, alternating, branching, collecting, caller):
    cost = lambda p: K.real(build(p).expectation_ps(z=[0]))
    print(*jax.jit(jax.value_and_grad(cost))(jnp.linspace(0.1, 1.0, 6)))
"""

HITS = {
    "indexed": "jnp.asarray(scales)[layer] * jax.lax.dynamic_slice_in_dim(p, 2 * layer, 2)",
    "counter": "scanned = scan_layers(apply_layer, c, [range(2)], k)",
    "zipped": "i, (a, b) = layer_2",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("scan"), scan_layers.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize("case", ["alternating", "branching", "collecting", "mutating"])
def test_leaves_alone(study, case):
    assert not study.proposals(case)


@pytest.mark.parametrize("variant", scan_layers.VARIANTS)
def test_numbers_stay(study, variant):
    study.assert_same_numbers(HITS, variant)
