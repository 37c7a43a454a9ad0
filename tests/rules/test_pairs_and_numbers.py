"""The rules for loops over pairs and over single numbers, for eager control flow, and for a large vmap."""

import ast

import pytest

from tc_optimize.probes.verification.match_loops import LoopPairs
from tc_optimize.rewriters.rules.jit import control_flow
from tc_optimize.rewriters.rules.loops import chunk_vmap, elementwise, scan_pairs, vmap
from tc_optimize.rewriters.rules.simulation import gram_matrix

from support.rule_harness import PRELUDE, SECOND, Study

SOURCE = """
import itertools
import math

X = np.random.default_rng(0).normal(size=(5 if SECOND else 4, 2))
LEVELS = np.linspace(0, 1, 300)


def state(x):
    c = tc.Circuit(2)
    c.ry(0, theta=x[0])
    c.rxx(0, 1, theta=x[1])
    return c.state()


def by_pairs():
    @K.jit
    def kernel(a, b):
        return abs(jnp.vdot(state(a), state(b)))

    rows = jnp.asarray(X)
    return [float(kernel(rows[i], rows[j])) for i in range(4) for j in range(4)]


def by_rows():
    row = K.jit(K.vmap(lambda a, b: abs(jnp.vdot(state(a), state(b))), vectorized_argnums=1))
    rows = jnp.tile(X, (4, 1))
    return np.stack([row(x, X) for x in rows])


def with_options():
    kernel = jax.jit(lambda a, b, p: abs(jnp.vdot(state(a), state(b))) ** p, static_argnums=2)
    return [float(kernel(a, b, 2)) for a in X for b in X]


def one_state():
    weight = jax.jit(lambda a, b: abs(state(a * b)[0]))
    return [float(weight(a, b)) for a in X for b in X]


def triangle(states):
    gram, total = jnp.zeros((len(X), len(X)), complex), 0.0
    for a in range(len(X)):
        bra = states[a].conj()
        for b in range(a, len(X)):
            gram = gram.at[a, b].set(bra @ states[b])
            total += abs(gram[a, b]) * (a + b)
    return gram.real + total


def listed(states):
    found, rows = [], list(states)
    for a, b in itertools.product(range(len(X)), repeat=2):
        if a != b:
            found.append(abs(jnp.vdot(rows[a], rows[b])))
    return jnp.stack(found)


def table(states):
    rows = list(states)
    return jnp.array([[jnp.vdot(u, v).real for v in rows] for u in rows])


def overflowing(states):
    total = 0.0
    for a in range(4):
        for b in range(4):
            total += abs(states[a, b]) * ((a * 7 + b) ** (30 if SECOND else 2) % 5)
    return total


def diagonal_apart(states):
    total = 0.0
    for a in range(4):
        for b in range(4):
            total += 1.0 if a == b else abs(states[a, b])
    return total


def shrinking(states):
    total, stop = 0.0, 6
    for a in range(4):
        for b in range(stop):
            total += abs(states[a, b % 4])
            stop = 3
    return total


def stepped():
    t = jnp.asarray(0.1)
    for step in range(3):
        t = K.cond(t < 0.3, lambda: t + 0.1 * step, lambda: t / 2)
        t = jax.lax.fori_loop(0, 2, lambda i, x: x * 1.1 + step, t)
    return t


def same_functions():
    return [float(jax.lax.cond(x > 0, jnp.sin, jnp.cos, x)) for x in X[:, 0]]


def phases():
    out, norm = np.zeros(len(LEVELS), complex), 0
    for k, level in enumerate(LEVELS):
        if k % 7 == 0:
            continue
        angle = level * k  # in radians
        out[k] = np.exp(1j * angle)
        norm += math.cos(angle)
    return out[:9].real, norm


def comprehensions():
    return np.array([k**2 * LEVELS[k] for k in range(300)])[-3:]


def generator():
    return sum(a * b for a, b in zip(LEVELS, LEVELS[::-1]))


def running_product():
    product = 1.0
    for level in LEVELS:
        product = product * (1 + level / 300)
    return product


def late_binding():
    later = []
    for level in LEVELS:
        later.append(lambda: level)
    return later[0]()


def noisy():
    rng = np.random.default_rng(0)
    return sum([level * rng.normal() for level in LEVELS])


def weight(x, scale):
    return scale * abs(state(x * scale)[0])


def batched():
    rows = jnp.tile(X, (5, 1))
    return jax.jit(jax.grad(lambda s: jax.vmap(weight, in_axes=(0, None))(rows, s) @ rows[:, 0]))(0.7)


def with_gradients():
    return K.jit(K.vvag(weight, argnums=(0, 1), vectorized_argnums=0))(jnp.tile(X, (5, 1))[:19], 0.7)


def other_axis():
    return jax.jit(jax.vmap(weight, in_axes=(1, None)))(jnp.tile(X, (5, 1)).T, 0.7)


def on_states(case):
    return jax.jit(lambda x: case(jax.vmap(state)(x)))(X)


"""


def studied(folder, rule, printed):
    return Study(folder, rule.RULE, f"{SOURCE}print({printed})\n", PRELUDE + SECOND)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return studied(
        tmp_path_factory.mktemp("kernels"), gram_matrix, "by_pairs(), by_rows(), with_options(), one_state()"
    )


def test_a_kernel_remembers_its_states(study):
    assert "    @each_state_once\n    @K.jit\n" in study.after("by_pairs")
    assert "kernel(host_view(rows)[i], host_view(rows)[j])" in study.after("by_pairs")
    assert "row = each_state_once(K.jit(K.vmap(" in study.after("by_rows")
    assert "options" in study.reasons("with_options")
    assert not study.proposals("one_state")
    study.assert_same_numbers(["by_pairs", "by_rows"])


def test_rows_of_a_jax_array_are_batched_from_the_host(study):
    batches = study.under(vmap.RULE)
    assert "[next(row_results) for x in host_view(rows)]" in batches.after("by_rows")
    changed = batches.proposals("by_rows")[0].candidate
    pairs = LoopPairs(study.original, study.record, changed).pairs.values()
    assert [type(theirs.node) for ours, theirs in pairs if ours.header == "for x in rows"] == [ast.ListComp]
    batches.assert_same_numbers(["by_rows"])


def test_pairs_are_scanned(tmp_path):
    cases = "triangle, listed, table, overflowing, diagonal_apart, shrinking"
    pairs = studied(tmp_path, scan_pairs, f"*map(on_states, [{cases}])")
    assert "pairs = [(a, b) for a in range(len(X)) for b in range(a, len(X))]" in pairs.after("triangle")
    assert "repeat=2) if a != b]" in pairs.after("listed")
    assert "[[(u, v) for v in rows] for u in rows]) or [[" in pairs.after("table")
    assert not pairs.proposals("diagonal_apart")
    assert not pairs.proposals("shrinking")
    pairs.assert_same_numbers(["triangle", "listed", "table", "overflowing"])
    pairs.assert_same_in_second_run(["triangle", "overflowing"])


def test_control_flow_is_counted_and_compiled_once(tmp_path):
    eager = studied(tmp_path, control_flow, "stepped(), same_functions()")
    recompiled = {facts.label: facts.stagings for facts in eager.record.calls if facts.causes and not facts.jitted}
    assert recompiled == {"K.cond": 3, "jax.lax.fori_loop": 3}
    assert "compiled_once(K.cond)(t < 0.3" in eager.after("stepped")
    assert "float(jax.lax.cond(" in eager.after("stepped")
    eager.assert_same_numbers(["stepped"])


def test_loops_over_numbers_run_on_arrays(tmp_path):
    cases = "phases(), comprehensions(), generator(), running_product(), noisy(), late_binding(), state(X[0])"
    numbers = studied(tmp_path, elementwise, cases)
    assert "[norm] = for_all(one_item, LEVELS, numbered=True, sums=[norm])" in numbers.after("phases")
    assert "# in radians" in numbers.after("phases")
    assert "range(300), as_array=True))" in numbers.after("comprehensions")
    assert "not just a sum" in numbers.reasons("running_product")
    assert not numbers.proposals("noisy")
    assert not numbers.proposals("late_binding")
    numbers.assert_same_numbers(["phases", "comprehensions", "generator"])


def test_a_trial_runs_and_so_verifies_the_code_on_arrays(tmp_path):
    source = """
    from tc_runtime.elementwise import loops

    out = np.zeros(100)

    def one_item(k):
        assert k >= 0
        shift = 0
        while shift < 2:
            shift += 1
        out[k] = np.sqrt(k % 7) + sum([k >> bit for bit in range(shift)])

    loops._at_once(one_item, [range(100)], ())  # it raises where `for_all` would fall back to the loop
    print(out[11])
    """
    assert Study(tmp_path, elementwise.RULE, source).printed.split() == ["18.0"]


def test_a_large_vmap_runs_in_chunks(tmp_path, monkeypatch):
    small = studied(tmp_path, chunk_vmap, "batched(), with_gradients(), other_axis()")
    assert not small.found
    monkeypatch.setattr(chunk_vmap, "CHUNK_AMPLITUDES", 8)
    chunks = small.under(chunk_vmap.RULE)
    assert "vmap_in_chunks(jax.vmap(weight, in_axes=(0, None)), [0], 2)" in chunks.after("batched")
    assert "[0], 2, argnums=(0, 1))" in chunks.after("with_gradients")
    assert "first axis" in chunks.reasons("other_axis")
    chunks.assert_same_numbers(["batched"])
    chunks.assert_same_numbers(["with_gradients"])
