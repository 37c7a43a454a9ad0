"""Control flow and jits that share their programs, and functions of pairs whose parts are remembered."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorcircuit as tc

from tc_runtime import CompiledCircuit, compiled_once, each_state_once, gathered, shared_programs
from tc_runtime.helpers import pair_functions, program_cache

doubled = jax.jit(lambda x: 2 * x)
XS = np.arange(4.0, dtype=np.float32)


@pytest.fixture(autouse=True)
def single_precision():
    tc.set_backend("jax")
    tc.set_dtype("complex64")


def calls(wrap, x, rate):
    """Each closes over an array and a Python number."""
    inner = lambda c: jax.lax.cond(c > rate, lambda: c * rate, lambda: jax.nn.relu(c) + x[0])  # noqa: E731
    return [
        wrap(jax.lax.cond)(x[0] > 1, lambda: (doubled(x) * rate, 1.0), lambda: (x, rate)),
        wrap(jax.lax.switch)(int(rate), [lambda y: y + rate, lambda y: y * x, jnp.sin], x),
        wrap(jax.lax.scan)(lambda c, y: (inner(c) + y, c * x), 0.5, XS * rate, reverse=True),
        wrap(jax.lax.while_loop)(lambda c: c[0] < 9 * rate, lambda c: (c[0] + x[0], c[1] + 1), (x[1], 0)),
        wrap(jax.lax.fori_loop)(0, 3, lambda i, c: c + i * rate + jax.random.normal(jax.random.key(int(rate))), x),
    ]


def test_calls_with_other_numbers_share_a_program():
    program_cache._PROGRAMS.clear()
    for rate in (0.5, 1.5, 2.5):
        x = jnp.asarray(XS + rate)
        found, expected = (jax.tree.leaves(calls(wrap, x, rate)) for wrap in (compiled_once, lambda f: f))
        for one, other in zip(found, expected, strict=True):
            assert jax.typeof(one) == jax.typeof(other)
            np.testing.assert_allclose(one, other, rtol=1e-5)
    assert len(program_cache._PROGRAMS) == 5


def test_other_operations_get_another_program():
    x = jnp.asarray(XS)
    branches = [jnp.sin, jnp.cos, lambda y: y**2, lambda y: y**3, lambda y: y - y[::-1], lambda y: y[::-1] - y]
    branches += [jax.jit(lambda y, a=a: y * a) for a in (2.0, 3.0, XS, -XS, x + 1, x + 2)]
    for branch in branches:
        np.testing.assert_allclose(compiled_once(jax.lax.cond)(True, branch, jnp.zeros_like, x), branch(x), rtol=1e-6)


def test_control_flow_can_still_be_differentiated():
    assert jax.grad(lambda y: compiled_once(jax.lax.cond)(True, lambda: y * y, lambda: y))(3.0) == 6.0


def cost_of(make, sites, scale, scanned):
    def layer(state, angles):
        c = make(4, inputs=state)
        for k, q in enumerate(sites):
            (c.ry if q % 2 else c.rx)(q, theta=angles[k])
            c.cnot(q, (q + 1) % 4)
        return c.state(), None

    def cost(angles):
        start = np.eye(16, dtype="complex64")[0]
        state = jax.lax.scan(layer, start, jnp.stack([angles, -2 * angles]))[0] if scanned else layer(start, angles)[0]
        return scale * make(4, inputs=state).expectation_ps(z=sites[:1]).real

    return gathered(cost)


@pytest.mark.parametrize("transform", [jax.value_and_grad, lambda f: lambda x: jax.vmap(f)(x * XS[:, None])])
@pytest.mark.parametrize("scanned", [False, True])
def test_circuits_of_one_size_share_a_program(scanned, transform):
    program_cache._PROGRAMS.clear()
    for seed, scale in enumerate([2.0, 2.0, 3.0, 5.0]):
        sites = np.random.default_rng(seed).integers(4, size=4).tolist()
        ours = shared_programs(jax.jit(transform(cost_of(CompiledCircuit, sites, scale, scanned))))
        with jax.disable_jit():
            expected = transform(cost_of(tc.Circuit, sites, scale, scanned))(XS)
        np.testing.assert_allclose(np.hstack(ours(XS)), np.hstack(expected), atol=1e-5)
    assert len(program_cache._PROGRAMS) == 1


@pytest.mark.parametrize("static", [{"static_argnums": 1}, {"static_argnames": "rows"}, {"static_argnums": (-1,)}])
def test_a_shared_program_takes_the_arguments_of_its_jit(static):
    def picked(x, rows):
        return {"sum": sum(x["values"][row] for row in rows) * x["scale"], "weak": x["scale"] + len(rows)}

    plain = jax.jit(picked, **static)
    shared = shared_programs(jax.jit(picked, **static), **static)
    for rows, scale in [((0, 1), 2.0), ((2, 3), 2.0), ((2, 3), 3), ((1,), np.float32(4)), ((0, 1), 5.0)]:
        given = {"values": XS, "scale": scale}
        found = [shared(given, rows), *([] if static == {"static_argnums": (-1,)} else [shared(rows=rows, x=given)])]
        for result in found:
            assert jax.tree.map(jax.typeof, result) == jax.tree.map(jax.typeof, plain(given, rows))
            assert result == plain(given, rows)


def test_a_shared_program_keeps_derivatives_and_effects(capsys):
    assert jax.grad(shared_programs(jax.jit(lambda y: y * y)))(3.0) == 6.0
    for word in ("one", "two"):
        shared_programs(jax.jit(lambda y, word=word: jax.debug.print(word + " {}", y)))(1)
    jax.effects_barrier()
    assert capsys.readouterr().out == "one 1\ntwo 1\n"


def overlap(weights, a, b):
    one, other = (jnp.exp(1j * jnp.outer(weights * x, x)).ravel() for x in (a, b))
    return {"overlap": jnp.vdot(one, other) + a[0] * b[1], "alone": one[1], "given": b, "constant": 1.0}


def assert_same_tree(found, expected):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-5), found, expected)


def test_each_state_is_computed_once(monkeypatch):
    computed, compiled = [], pair_functions._compiled

    def counting(*parts):
        function = compiled(*parts)
        return lambda *values: computed.append(function) or function(*values)

    monkeypatch.setattr(pair_functions, "_compiled", counting)
    plain, rows = jax.jit(overlap), np.random.default_rng(0).normal(size=(3, 4))
    kernel = each_state_once(plain)
    for a in rows:
        for b in rows:
            assert_same_tree(kernel(0.5, a, b=b), plain(0.5, a, b))
    assert sorted(map(computed.count, set(computed))) == [3, 3, 9]


@pytest.mark.parametrize("most_bytes", [0, 1 << 20])
def test_changed_arguments_are_noticed(monkeypatch, most_bytes):
    monkeypatch.setattr(pair_functions, "MOST_BYTES", most_bytes)
    plain, a, b = jax.jit(overlap), XS.copy(), jnp.ones(4)
    kernel = each_state_once(plain)
    for weights in (0.5, 0.5, 0.7, XS):
        a[1] += 1
        assert_same_tree(kernel(weights, a, b), plain(weights, a, b))
    assert_same_tree(*(jax.grad(lambda w, f=f: f(w, a, b)["overlap"].real)(0.5) for f in (kernel, plain)))


def test_a_function_that_prints_runs_whole(capsys):
    kernel = each_state_once(jax.jit(lambda a, b: jax.debug.print("{}", a) or jnp.sin(a) * jnp.sin(b)))
    jax.block_until_ready([kernel(1.0, 2.0), kernel(1.0, 2.0)])
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["1.0", "1.0"]


def test_nested_vmap_of_compiled_circuits_computes_each_state_once():
    def state(x):
        c = CompiledCircuit(10)
        for q in range(10):
            c.ry(q, theta=x[q])
        return c.state()

    kernel = gathered(lambda a, b: jnp.abs(jnp.vdot(state(a), state(b))))
    gram, rows = jax.vmap(jax.vmap(kernel, (None, 0)), (0, None)), np.random.default_rng(0).random((30, 10))
    with tc.runtime_backend("jax"):
        traced = jax.jit(gram).trace(rows, rows)
        found = traced.lower().compile()(rows, rows)
    assert "_InChunks" not in str(traced.jaxpr)
    np.testing.assert_allclose(found, np.cos((rows[:, None] - rows) / 2).prod(-1), rtol=1e-4)


def test_a_batch_of_rows_shares_the_states_of_the_columns():
    plain = jax.jit(jax.vmap(lambda a, b: overlap(0.5, a, b)["overlap"], (None, 0)))
    row, rows = each_state_once(plain), np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    for batch in (rows, -2 * rows):
        expected = np.stack([plain(a, rows) for a in batch])
        np.testing.assert_allclose(jax.vmap(lambda a: row(a, rows))(batch), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("subscripts", ["k,nk->n", "nk,k->n", "bk,nbk->bn", "nk,mk->nm"])
def test_overlaps_of_long_states_keep_their_axes_and_phases(subscripts):
    random, sizes = np.random.default_rng(0), {"k": 256, "n": 3, "m": 4, "b": 2}
    a, b = (random.normal(size=[sizes[x] for x in axes]) for axes in subscripts.split("->")[0].split(","))
    overlaps = jax.jit(lambda a, b: jax.numpy.einsum(subscripts, jax.numpy.exp(1j * a), jax.numpy.exp(2j * b)))
    np.testing.assert_allclose(each_state_once(overlaps)(a, b), overlaps(a, b), atol=1e-3)
