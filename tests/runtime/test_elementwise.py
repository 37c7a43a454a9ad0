"""A body that runs on columns gives what its loop gives, and any other body runs as the loop."""

import cmath
import copy
import math
import types

import jax.numpy as jnp
import numpy as np
import pytest

from tc_runtime import for_all, values_of
from tc_runtime.elementwise import loops

N = 256
LEVELS = np.random.default_rng(0).normal(size=N)
SINGLE = LEVELS.astype(np.float32)
SPINS = 1 - 2 * (np.arange(N)[:, None] >> np.arange(8) & 1)
SMALL = np.arange(N).astype(np.int8)
LISTED = LEVELS.tolist()
ON_JAX = jnp.asarray(SINGLE)
SETTINGS = types.SimpleNamespace(dt=0.1, edges=[(0, 1), (2, 5)], table={"h": 0.3})


def phase(level, dt=0.2):
    return cmath.exp(-1j * dt * level)


AT_ONCE = {
    "phase": lambda k: np.exp(-0.2j * LEVELS[k]),
    "helper": lambda k: phase(LEVELS[k]) * SETTINGS.dt * SETTINGS.table["h"],
    "single precision": lambda k: SINGLE[k] * k * 0.1,
    "threshold in single precision": lambda k: SINGLE[k] >= float(LEVELS[7]),
    "math": lambda k: math.cos(SINGLE[k]) + math.floor(LISTED[k]) + math.atan2(k, 3) + cmath.sqrt(LISTED[k]),
    "bits": lambda k: sum((k >> a & 1) != (k >> b & 1) for a, b in SETTINGS.edges),
    "parity": lambda k: (-1) ** bin(k).count("1") + (k - 9).bit_count(),
    "rows": lambda k: SPINS[k][0] * SPINS[k, 1] + sum(SPINS[k]),
    "branches of two types": lambda k: LEVELS[k] if k % 3 else 0,
    "guarded division": lambda k: 1 / k if k else max(LISTED[k], 0.0),
    "conversions": lambda k: complex(int(3 * LEVELS[k]), round(LISTED[k])) + float(k > 4) + (k > 4) + (k > 9),
    "negative integers": lambda k: (k - 99) // 7 + (k - 99) % -5 + ~k + LEVELS[-k],
    "JAX": lambda k: abs(ON_JAX[k]) ** 2,
    "constant": lambda k: 2.5,
}
ONE_BY_ONE = {
    "large power": lambda k: k**9,
    "large shift": lambda k: 1 << k,
    "negative power": lambda k: 2 ** (3 - k),
    "root of a negative number": lambda k: (3.0 - k) ** 0.5,
    "small dtype": lambda k: np.left_shift(SMALL[k], 3),
    "base": lambda k: math.log(k + 1, 2),
    "text": lambda k: len(f"{k:b}") + len(str(k)),
    "reduction": lambda k: np.sum(SPINS[k]),
    "slice": lambda k: LEVELS[: k + 1].sum(),
    "array": lambda k: (LEVELS * k)[3],
    "many branches": lambda k: sum(1 for q in range(8) if k >> q & 1),
    "dictionary": lambda k: {0: 1.0}.get(k, 2.0),
}


@pytest.fixture
def without_fallback(monkeypatch):
    monkeypatch.setattr(loops, "_UNSUPPORTED", ())


def assert_same(found, expected):
    assert list(map(type, found)) == list(map(type, expected))
    np.testing.assert_allclose(np.array(found, complex), np.array(expected, complex), rtol=1e-6)


@pytest.mark.parametrize("case", AT_ONCE)
def test_values_and_types_are_the_loops(case, without_fallback):
    expected = [AT_ONCE[case](k) for k in range(N)]
    assert_same(values_of(AT_ONCE[case], range(N)), expected)
    assert values_of(AT_ONCE[case], range(N), as_array=True).dtype == np.array(expected).dtype


@pytest.mark.parametrize("case", ONE_BY_ONE)
def test_other_code_runs_item_by_item(case):
    assert values_of(ONE_BY_ONE[case], range(N)) == [ONE_BY_ONE[case](k) for k in range(N)]


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        (lambda k: 1 / (k - 9), ZeroDivisionError),
        (lambda k: math.sqrt(9 - k), ValueError),
        (lambda k: LEVELS[k + 1], IndexError),
        (lambda k: 8 >> (9 - k), ValueError),
    ],
)
def test_the_scripts_own_errors_are_raised(entry, error):
    with pytest.raises(error):
        values_of(entry, range(N))


def scaled(out, view, seen, k, level):
    out[k] *= np.exp(1j * level)
    for q in range(3):
        out[k] += q
    return 0


def swapped(out, view, seen, k, level):
    if not k & 4:
        out[k], out[k ^ 4] = out[k ^ 4], out[k]
    return level


def filtered(out, view, seen, k, level):
    seen.append(k)
    if level > 0:
        seen.append(level)
    return k


def recurrence(out, view, seen, k, level):
    out[k] = out[k - 1] + level
    return 1


def through_a_view(out, view, seen, k, level):
    out[k] = view[k] + 1
    return 1


def histogram(out, view, seen, k, level):
    out[k % 4] += level
    return 1


def normalized(out, view, seen, k, level):
    out[k] /= out[0]
    return 1


def counted(out, view, seen, k, level):
    seen.append(len(seen))
    return 1


def assert_as_the_loop(step):
    def run(loop):
        out, seen = copy.copy(LEVELS + 1j), [0.5]
        view = out[::-1]

        def body(k, level, total):
            total += step(out, view, seen, k, level)
            return [total]

        (total,) = loop(body)
        return [*out, *seen, total]

    def plain(body):
        sums = [1]
        for k, level in enumerate(LEVELS):
            sums = body(k, level, *sums)
        return sums

    assert_same(run(lambda body: for_all(body, LEVELS, numbered=True, sums=[1])), run(plain))


@pytest.mark.parametrize("step", [scaled, swapped, filtered])
def test_writes_appends_and_sums(step, without_fallback):
    assert_as_the_loop(step)


@pytest.mark.parametrize("step", [recurrence, through_a_view, histogram, normalized, counted])
def test_iterations_that_depend_on_each_other_run_in_turn(step):
    assert_as_the_loop(step)
