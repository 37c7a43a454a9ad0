import pytest

from tc_optimize.rewriters.rules.jit import step_jit

from support.rule_harness import Study

SOURCE = """
def loss(p):
    c = tc.Circuit(2)
    c.rx(0, theta=p[0])
    c.ry(1, theta=p[1])
    return K.real(c.expectation_ps(z=[0, 1]))


vg = K.jit(K.value_and_grad(loss))
start = jnp.array([0.3, 0.7])


def with_optax():
    solver = optax.adam(0.1)
    for restart in range(2):
        p = start + restart
        state = solver.init(p)
        for _ in range(3):
            value, g = vg(p)
            print(float(value))
            delta, state = solver.update(g, state)
            p = optax.apply_updates(p, delta)
        print(p)


def with_backend_optimizer():
    p, optimizer = start, K.optimizer(optax.adam(0.1))
    for _ in range(4):
        value, g = vg(p)
        p = optimizer.update(g, p)
    print(value, p, optimizer.update(p, p))


def with_auxiliary_results():
    p, with_aux = start, K.jit(K.value_and_grad(lambda p: (loss(p), p[0]), has_aux=True))
    for _ in range(3):
        (value, first), g = with_aux(p)
        p = p - 0.1 * g
    print(value, first, p)


def by_hand():
    p, m = start, 0 * start
    for t in range(1, 4):
        g = jax.grad(loss)(p)
        m = 0.9 * m + 0.1 * g
        p -= 0.1 * m / (1 - 0.9**t)
        print(np.linalg.norm(g), p)


class Model:
    def fit(self):
        self.p = start
        for _ in range(3):
            _, g = vg(self.p)
            self.p = self.p - 0.1 * g
        print(self.p)


def in_a_function():
    solver = optax.sgd(0.1, momentum=0.5)

    def step(p, state):
        value, g = vg(p)
        delta, state = solver.update(g, state)
        p = optax.apply_updates(p, delta)
        return p, state, float(value)

    p, state = start, solver.init(start)
    for _ in range(3):
        p, state, value = step(p, state)
        print(value)


def frees_the_gradient():
    p, slope = start, jax.grad(loss)
    for _ in range(3):
        g = slope(p)
        p = p - 0.1 * g
    del g
    print(p)


def stops_before_the_update():
    p = start
    for _ in range(4):
        value, g = vg(p)
        if value < 0.5:
            break
        p = p - 0.1 * g
    print(p)


def logs_old_parameters():
    p = start
    for _ in range(3):
        value, g = vg(p)
        print(p)
        p = p - 0.1 * g


def updates_in_numpy():
    p = np.array(start)
    for _ in range(3):
        value, g = vg(p)
        p = p - 0.1 * np.array(g)
    print(p)


def adds_noise():
    p = start
    for _ in range(3):
        value, g = vg(p)
        p = p - 0.1 * g + 0 * K.implicit_randn([2])
    print(p)


with_optax(), with_backend_optimizer(), by_hand(), Model().fit(), in_a_function(), frees_the_gradient()
with_auxiliary_results(), stops_before_the_update(), logs_old_parameters(), updates_in_numpy(), adds_noise()
"""

HITS = {
    "with_optax": "        return value, state, p\n\n    for restart in range(2):",
    "with_backend_optimizer": "value, p, optimizer.state = train_step(p, optimizer.state)",
    "by_hand": "m, p, gradient_norm = train_step(p, m, 1 - 0.9**t)",
    "with_auxiliary_results": "value, first, p = train_step(p)",
    "Model": "self.p = train_step(self.p)",
    "in_a_function": "value, state, p = train_step(p, state)",
    "frees_the_gradient": "g, p = train_step(p)",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("step"), step_jit.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize("case", ["stops_before_the_update", "logs_old_parameters", "updates_in_numpy", "adds_noise"])
def test_leaves_alone(study, case):
    assert not study.proposals(case)


def test_numbers_stay(study):
    study.assert_same_numbers(HITS)
