import pytest

from tc_optimize.rewriters.rules.jit import jit

from support.rule_harness import Study

SOURCE = """
import scipy.optimize


def measure(theta, n=2, pairs=((0, 1),)):
    c = tc.Circuit(n)
    c.rx(0, theta=theta)
    for a, b in pairs:
        c.cnot(a, b)
    return K.real(c.expectation_ps(z=[1]))


def sweep():
    print([float(measure(t)) for t in (0.1, 0.2, 0.3)])


def gradient():
    for t in (0.1, 0.2, 0.3):
        print(jax.grad(measure)(t))


def static_and_unhashable():
    pairs = [[0, 1], [1, 2]]
    for t in (0.1, 0.2, 0.3):
        print(measure(t, 3, pairs=pairs))


class Method:
    def cost(self, theta):
        return measure(theta) ** 2

    def run(self):
        for t in (0.1, 0.2):
            print(self.cost(t))


def first(x):
    return measure(x[0])


def solver():
    print(scipy.optimize.minimize(first, [1.0], method="Nelder-Mead", options={"maxiter": 3}).x)


def rebound_in_outer_loop():
    def shifted(theta):
        return measure(theta + shift)

    for shift in (0.0, 1.0):
        for t in (0.1, 0.2):
            print(shifted(t))


def runs_once():
    print(measure(0.4))


def rebound_each_call():
    def shifted(theta):
        return measure(theta + shift)

    for shift in (0.0, 1.0, 2.0):
        print(shifted(0.1))


def draws():
    def noisy(theta):
        return measure(theta + rng.normal())

    rng = np.random.default_rng(0)
    for t in (0.1, 0.2):
        print(noisy(t))


def keeps_history():
    def logged(theta):
        history.append(theta)
        return measure(theta)

    history = []
    for t in (0.1, 0.2):
        print(logged(t))


def advances_its_time():
    def advance(t):
        return measure(t), t + 0.1

    t = 0.0
    for _ in range(3):
        value, t = advance(t)


def already_jitted():
    fast = K.jit(measure)
    for t in (0.1, 0.2):
        print(fast(t))


sweep(), gradient(), static_and_unhashable(), Method().run(), solver(), rebound_in_outer_loop()
runs_once(), rebound_each_call(), draws(), keeps_history(), advances_its_time(), already_jitted()
"""

HITS = {
    "sweep": "float(measure_jit(t))",
    "gradient": "grad_measure_jit = jax.jit(jax.grad(measure))",
    "static_and_unhashable": "pairs=pairs), static_argnums=[1])",
    "Method": "print(cost_jit(t))",
    "solver": "minimize(first_jit, ",
    "rebound_in_outer_loop": "        shifted_jit = jax.jit(functools.partial(shifted))\n        for t in",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("jit"), jit.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert any(HITS[case] in proposal.candidate.source.decode() for proposal in study.proposals(case))


@pytest.mark.parametrize("case", ["runs_once", "already_jitted"])
def test_has_nothing_to_do(study, case):
    assert not study.proposals(case)


@pytest.mark.parametrize(
    ("case", "callee", "reason"),
    [
        ("rebound_each_call", "shifted", "changes between"),
        ("advances_its_time", "advance", "fed back"),
        ("draws", "noisy", "random"),
        ("keeps_history", "logged", "history"),
    ],
)
def test_does_not_freeze_what_changes(study, case, callee, reason):
    assert not [proposal for proposal in study.proposals(case) if proposal.place.startswith(callee)]
    assert reason in study.reasons(case)


def test_numbers_stay(study):
    study.assert_same_numbers(["sweep", "gradient", "Method", "solver", "rebound_in_outer_loop"])
    study.assert_same_numbers(["static_and_unhashable"])
