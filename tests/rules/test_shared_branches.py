import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.loops import vmap
from tc_optimize.rewriters.rules.simulation import shared_branches
from tc_optimize.rewriters.runtime.helpers import memoize_noise_branches
from tc_optimize.rewriters.runtime.helpers.memoize_noise_branches import jit_by_branch

from support.rule_harness import Study

SOURCE = """
from functools import partial


def flipped(p, status):
    c = tc.Circuit(1)
    c.unitary_kraus([np.eye(2), np.array([[0.6, 0.8], [0.8, -0.6]])], 0, prob=[1 - p, p], status=status[0])
    return K.real(c.state()[0])


def cases():
    @K.jit
    def decorated(p, status):
        return flipped(p, status)

    @partial(jax.jit, static_argnums=0)
    def static(power, status):
        return flipped(0.3, status) ** power

    wrapped = K.jit(lambda status: {"value": flipped(0.4, status)})
    draws = np.random.default_rng(0).random((40, 1))
    on_device = jnp.asarray(draws)
    for p in (0.2, 0.7):
        print(sum(float(decorated(p, s)) for s in draws))
    print(np.mean([static(1 + i % 2, on_device[i]).block_until_ready() for i in range(40)]))
    print(np.mean([wrapped(s)["value"] for s in draws]))


cases()
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("branches"), shared_branches.RULE, SOURCE)


def test_rewrites_each_spelling(study):
    after = study.after("cases")
    for text in ("@jit_by_branch\n", "@partial(jit_by_branch, static_argnums=0)", "wrapped = jit_by_branch(lambda"):
        assert text in after
    assert "jax.block_until_ready(static(1 + i % 2, host_view(on_device)[i]))" in after


def test_numbers_stay_and_nothing_is_batched_afterwards(study, tmp_path):
    study.assert_same_numbers(["cases"])
    assert study.under(vmap.RULE).proposals("cases")
    after = Study(tmp_path, vmap.RULE, candidate=study.proposals("cases")[0].candidate)
    assert not after.found
    assert not after.under(shared_branches.RULE).found


@pytest.mark.parametrize(
    ("jit", "channel", "is_found"),
    [
        ("K.jit(f)", "c.depolarizing(0, status=s)", True),
        ("K.jit(f)", "c.depolarizing(0)", False),
        ("K.jit(f)", "c.depolarizing(0, status=s), c.amplitudedamping(0, status=s)", False),
        ("K.jit(K.vmap(f))", "c.depolarizing(0, status=s)", False),
        ("jax.jit(f, static_argnames='c')", "c.depolarizing(0, status=s)", False),
    ],
)
def test_finds(tmp_path, jit, channel, is_found):
    source = f"def f(c, s):\n    return {channel}\ng = {jit}\n"
    assert bool(shared_branches.find(Program(Candidate(tmp_path / "a.py", source.encode())))) == is_found


def computed(function, calls):
    """Checks each result against a plain jit's, and counts those that were not taken from an earlier call."""
    plain, keeping = jax.jit(function), jit_by_branch(function)
    results = [keeping(*call) for call in calls]
    np.testing.assert_array_equal(results, [plain(*call) for call in calls])
    return len(set(map(id, results)))


ROWS = np.array([[0.1, 0.2], [0.2, 0.1], [0.1, 0.9], [0.5, 0.9], [0.3, 0.8], [0.7, 0.6]], "float32")


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda s: jnp.sign(s[0] - 0.5) + 3 * (s[1] > 0.5), 4),
        (lambda s: (s[::-1] > 0.25).astype("float32") @ jnp.array([1.0, 2.0]), 3),
        (lambda s: (s[0] > 0.5) + s[1], 6),
        (lambda s: (s[0] > s[1]) + (s[0] > 0.6) * 2.0, 6),
        (lambda s: 1.0 * (s[1] > jnp.where(s[0] > 0.25, 0.85, 0.15)), 6),
        (lambda s: (s[0] + s[1] > 1.05) + (s[0] > 0.6) * 2.0, 6),
        (lambda s: (jnp.concatenate([s, jnp.ones(1)]) > 0.15).sum(), 6),
    ],
)
def test_only_what_meets_a_fixed_threshold_is_shared(function, count):
    assert computed(function, [(row,) for row in ROWS]) == count


def test_other_arguments_count_bit_for_bit():
    calls = [(p, np.array([w]), row) for p in (0.15, 0.6) for w in (1.0, 2.0) for row in ROWS]
    assert computed(lambda p, w, s: w[0] * (s[0] < p), calls) == 8


def test_results_are_dropped_at_the_limit(monkeypatch):
    monkeypatch.setattr(memoize_noise_branches, "KEPT_BYTES", 0)
    assert computed(lambda s: 1.0 * (s[0] < 0.4), [(row,) for row in ROWS]) == len(ROWS)


def test_it_can_be_traced():
    function = jit_by_branch(lambda w, s: w * w * (s[0] < 0.5))
    assert jax.grad(function)(3.0, ROWS[0]) == 6
    assert jax.jit(lambda: function(2.0, ROWS[0]))() == function(2.0, ROWS[1]) == 4
