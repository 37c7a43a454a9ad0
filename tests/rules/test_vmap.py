import pytest

from tc_optimize.rewriters.rules.loops import vmap

from support.rule_harness import Study

SOURCE = """
@K.jit
def f(w, x):
    c = tc.Circuit(2)
    c.rx(0, theta=w * x)
    return K.real(c.expectation_ps(z=[0]))


xs = np.linspace(0.1, 1.0, 5)


def accumulates():
    total = 0.0
    for i in range(5):
        total += float(f(0.5, xs[i])) * i
    print(total)


def comprehension():
    print(np.array([f(0.5, x) for x in xs]))


def draws_first():
    rng, values = np.random.default_rng(0), []
    for _ in range(5):
        x = rng.uniform()
        values.append(float(f(0.5, x)))
    print(values, rng.uniform())


def under_jit():
    def loss(w):
        return sum(f(w, x) ** 2 for x in xs)

    print(jax.jit(jax.grad(loss))(0.5))


def adds_to_a_dictionary():
    sums = {"a": jnp.zeros(2), "b": jnp.ones(2)}
    for x in xs:
        value = f(0.5, x)
        for key in sums:
            sums[key] += value
    print(sums["a"].at[0].set(1), sums["b"])


def adds_to_a_shared_dictionary():
    sums = {"a": jnp.zeros(2)}
    other = sums
    for x in xs:
        sums["a"] += f(0.5, x)
    print(other["a"])


def feeds_back():
    w = 0.5
    for x in xs:
        w = f(w, x)
    print(w)


def stops_early():
    for x in xs:
        value = f(2.0, x)
        if value < 0:
            break
    print(value)


def shares_its_generator():
    rng = np.random.default_rng(0)
    for _ in range(5):
        x = rng.uniform()
        print(f(0.5, x) + rng.normal())


def consumes_an_iterator():
    items = iter(xs.tolist())
    for x in items:
        print(f(0.5, x))


accumulates(), comprehension(), draws_first(), under_jit(), adds_to_a_dictionary(), adds_to_a_shared_dictionary()
feeds_back(), stops_early(), shares_its_generator(), consumes_an_iterator()
"""

HITS = {
    "accumulates": "total += float(next(f_results)) * i",
    "comprehension": "in_batches(lambda x: f(0.5, x), ((x,) for x in xs), 5)",
    "draws_first": "        x = rng.uniform()\n        rows.append((x,))",
    "adds_to_a_dictionary": "sums = host_copy(sums)",
    "adds_to_a_shared_dictionary": '5)\n    for x in xs:\n        sums["a"] += next(f_results)\n    print',
    "under_jit": "sum(next(f_results) ** 2 for x in xs)",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("vmap"), vmap.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize("case", ["feeds_back", "stops_early", "shares_its_generator", "consumes_an_iterator"])
def test_leaves_alone(study, case):
    assert not study.proposals(case)


def test_numbers_stay(study):
    study.assert_same_numbers(HITS)
