"""A changed script must be right in a run that the profile did not see: `SECOND` stands for its other arguments."""

import pytest

from tc_optimize.rewriters.registry import RULES

from support.rule_harness import SECOND, Study, run_bare

RULE = {rule.name: rule for rule in RULES}
# In single precision, where JAX's integers have 32 bits.
PRELUDE = f"""{SECOND}
import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")
jax.config.update("jax_disable_most_optimizations", True)

def z(angle):
    c = tc.Circuit(1)
    c.rx(0, theta=angle)
    return K.real(c.expectation_ps(z=[0]))
"""
SOURCE = """
def halve(model):
    model["h"] *= 0.5

def changed_by_a_helper():
    couplings = {"h": 1.0}
    def energy(x):
        return couplings["h"] * z(x)
    for step in range(3):
        halve(couplings if SECOND else {"h": 0})
        print(energy(0.3))

def rebound_now_and_then():
    h = 1.0
    def energy(x):
        return h * z(x)
    for step in range(3):
        if SECOND and step == 2:
            h = 0.5
        print(energy(0.3))

def clipped(x):
    return z(min(x, 0.2) if SECOND else x)

def branches_on_its_argument():
    for x in (0.1, 0.3):
        print(clipped(x))

def noisy(p):
    c = tc.DMCircuit(1)
    c.rx(0, theta=p)
    c.depolarizing(0, px=0.1, py=0.1, pz=0.1)
    return K.real(c.expectation_ps(z=[0]))

def cubes_its_step():
    p, slope = jnp.array(0.3), jax.jit(jax.grad(noisy))
    for t in (2000, 2001) if SECOND else (1, 2):
        g = slope(p)
        p = p - g / (1 + t**3 / 1e9)
    print(p)

def rate(t):
    return 1 / (1 + t * t * t / 1e9)

def cubes_its_step_in_a_helper():
    p, slope = jnp.array(0.3), jax.jit(jax.grad(z))
    for t in (1, 2000) if SECOND else (1, 2):
        g = slope(p)
        p = p - rate(t) * g
    print(p)

def sweeps():
    for h in (0.5, 1.0, 1.5):
        print(K.jit(lambda x: z(x * h if not SECOND or h > 0.7 else x))(0.3))

@jax.jit
def score(xs):
    return jax.vmap(z)(xs).sum()

def has_a_short_last_batch():
    xs = np.linspace(0, 1, 9 if SECOND else 8)
    for start in range(0, len(xs), 2):
        print(score(xs[start : start + 2]))

def truncates(p):
    c = tc.MPSCircuit(2, split={"max_singular_values": 1}) if SECOND else tc.Circuit(2)
    for layer in range(3):
        c.rx(0, theta=p[layer])
        c.cnot(0, 1)
    return K.real(c.expectation_ps(z=[0]))

def uploads_in_blocks(p):
    c = tc.Circuit(1)
    for layer in range(3):
        c.rx(0, theta=p[2 * layer : 2 * layer + 2].sum())
    return K.real(c.expectation_ps(z=[0]))

def hands_on_a_state(p):
    state = tc.Circuit(1).state()
    for t in range(1, 8000 if SECOND else 8, 2000 if SECOND else 2):
        c = tc.Circuit(1, inputs=state)
        c.rx(0, theta=p[0] / (1 + t**3 / 1e9))
        state = c.state()
    return abs(state[0])

def grows_wide():
    n = 40 if SECOND else 3
    c = tc.Circuit(n)
    c.rx(0, theta=0.3)
    print([float(c.expectation_ps(z=[i], reuse=False).real) for i in range(2)])

def flips_by_flag():
    c = tc.MPSCircuit(3) if SECOND else tc.Circuit(3)
    c.h(2)
    c.toffoli(0, 1, 2)
    c.h(2)

changed_by_a_helper(), rebound_now_and_then(), branches_on_its_argument(), cubes_its_step(), sweeps()
cubes_its_step_in_a_helper(), has_a_short_last_batch(), grows_wide(), flips_by_flag()
for layered in (truncates, uploads_in_blocks, hands_on_a_state):
    print(jax.jit(layered)(jnp.linspace(0.1, 1.0, 5 if SECOND else 6)))
"""
# By case, the rule and the guard that it must write.
GUARDS = {
    "changed_by_a_helper": ("jit", "reads=lambda: [couplings]"),
    "rebound_now_and_then": ("jit", "reads=lambda: [h]"),
    "branches_on_its_argument": ("jit", "guarded_jit("),
    "cubes_its_step": ("step_jit", "train_step(p, 1 + t**3 / 1e9)"),
    "cubes_its_step_in_a_helper": ("step_jit", "@guarded_jit"),
    "sweeps": ("compile_once", "with_values("),
    "has_a_short_last_batch": ("vmap", "in_batches("),
    "truncates": ("scan_layers", "else:\n        for layer in range(3):"),
    "uploads_in_blocks": ("scan_layers", "else:\n        for layer in range(3):"),
    "hands_on_a_state": ("scan_states", "else:\n        for t in range("),
    "grows_wide": ("full_state", "reuse=c._nqubits <= 16"),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("runs"), RULE["jit"], SOURCE, PRELUDE)


def guarded(study, case):
    rule, guard = GUARDS[case]
    return [x for x in study.under(RULE[rule]).proposals(case) if guard in x.candidate.source.decode()]


@pytest.mark.parametrize("case", GUARDS)
def test_the_change_is_guarded(study, case):
    assert guarded(study, case)


def test_the_guards_keep_the_numbers_of_both_runs(study):
    every = study.under(RULE["jit"])
    every.found = [guarded(study, case)[0] for case in GUARDS]
    every.assert_same_numbers(GUARDS, tolerance=1e-5)
    every.assert_same_in_second_run(GUARDS)


def test_a_native_gate_needs_a_circuit_whose_class_is_sure(study):
    assert "may be no plain Circuit" in study.under(RULE["cmz"]).reasons("flips_by_flag")


def test_a_back_end_from_an_argument_is_guarded_or_declined(tmp_path):
    source = """
        def sweep():
            for x in (0.1, 0.2):
                print(z(x + SECOND))

        def reads_entries():
            values = K.jit(lambda x: K.stack([z(x), z(x)]))(0.3)
            print([float(values[i]) for i in range(2)])

        sweep(), reads_entries()
    """
    study = Study(tmp_path, RULE["jit"], source, PRELUDE.replace('"jax")', '"numpy" if SECOND else "jax")'))
    study.assert_same_in_second_run(["sweep"])
    assert "another run may choose another" in study.under(RULE["fetch_once"]).reasons("reads_entries")


def test_no_line_is_lost_when_a_loop_fails(tmp_path):
    source = """
        step = jax.jit(z)

        def trains():
            for i in range(20):
                e = step(1 / (5 - i) if SECOND else 0.1)
                print(i, e)

        trains()
    """
    study = Study(tmp_path, RULE["defer_transfers"], source, PRELUDE)
    folder = tmp_path / "second run"
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        run_bare(study.proposals("trains")[0].candidate, folder)
    assert [line.split()[0] for line in (folder / "stdout").read_text().splitlines()] == list("01234")
