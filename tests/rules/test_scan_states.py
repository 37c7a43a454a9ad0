import pytest

from tc_optimize.rewriters.rules.loops import scan_states

from support.rule_harness import Study

SOURCE = """
def turned(state, qubit, angle):
    c = tc.Circuit(2, inputs=state)
    c.rx(qubit, theta=angle)
    c.cnot(0, 1)
    return c.state()


def from_none(p):
    state = None
    for t in range(6):
        c = tc.Circuit(2) if state is None else tc.Circuit(2, inputs=state)
        c.ry(0, theta=p[t])
        state = c.state()
    return state


def alternating(p):
    state, seen = tc.Circuit(2).state(), [p[0]]
    for t in range(1, 8):
        state = turned(state, (t + 1) % 2, p[t - 1] * t)
        seen.append(state[0].real)
    return jnp.stack(seen)


def summing(p):
    state, total = tc.Circuit(2).state(), 0.0
    for angle in p:
        state = turned(state, 0, angle)
        weight = abs(state[0])
        total += weight
    return total + weight


@jax.checkpoint
@jax.jit
def layer(state, angles):
    return turned(state, 0, angles[0])


def jitted_layers(p):
    state = tc.Circuit(2).state()
    for t in range(6):
        state = layer(state, p[t : t + 1])
    return state


def one_circuit(p):
    c = tc.Circuit(2)
    for t in range(6):
        c.rx(0, theta=p[t])
    return c.state()


def looking_back(p):
    states = [tc.Circuit(2).state()]
    for t in range(6):
        states.append(turned(states[-1], 0, p[t]))
    return states[-1]


def branching(p):
    state = tc.Circuit(2).state()
    for t in range(6):
        state = turned(state, 0, p[t] if t < 3 else 0.1)
    return state


def closing_over(p):
    state, angle = tc.Circuit(2).state(), lambda: p[t]
    for t in range(6):
        state = turned(state, 0, angle())
    return state


def reading_its_item(p):
    state = tc.Circuit(2).state()
    for t in range(6):
        state = turned(state, 0, p[t])
    return state * t


for evolve in (from_none, alternating, summing, jitted_layers):
    print(*jax.jit(jax.value_and_grad(lambda p: jnp.cumsum(evolve(p).real).sum()))(jnp.linspace(0.1, 1.0, 7)))
for evolve in (one_circuit, looking_back, branching, closing_over, reading_its_item):
    jax.make_jaxpr(evolve)(jnp.ones(6))
"""

HITS = {
    "jitted_layers": "layer(state, jax.lax.dynamic_slice_in_dim(p, t, 1))",
    "from_none": "scanned = scan_iterations(one_iteration, state, range(6), 1)",
    "alternating": "turned(state, (phase + 1) % 2, p[t - 1] * t)",
    "summing": "scanned = scan_iterations(one_iteration, (state, total, None), p, 1)",
}
MISSES = {
    "one_circuit": "",
    "looking_back": "also changes states",
    "branching": "depends on the number",
    "closing_over": "also changes t",
    "reading_its_item": "read after it",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("scan"), scan_states.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize("case", MISSES)
def test_leaves_alone(study, case):
    assert not study.proposals(case)
    assert MISSES[case] in study.reasons(case)


def test_numbers_stay(study):
    study.assert_same_numbers(HITS)
