"""From NumPy to JAX. TensorFlow and PyTorch are in test_backend_frameworks.py."""

import numpy as np
import pytest

from tc_optimize.probes.harness.capture.printed_text import Unrounder
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rule import Obstacle, Proposal
from tc_optimize.rewriters.rules.backends import backend

from support.rule_harness import Study, numbers_in, run_bare

PRELUDE = """\
import functools
import json
import math

import numpy as np
import scipy.optimize
import tensorcircuit as tc

K = tc.backend
tc.set_dtype("complex128")
"""
SOURCE = """
operator = tc.quantum.PauliStringSum2COO([[3, 0], [1, 1]], [0.5, 2.0])
xs = np.linspace(0.1, 1.0, 20)


def ansatz(x):
    c = tc.Circuit(2)
    c.rx(0, theta=x)
    return c


def z(c):
    return K.real(c.expectation_ps(z=[0]))


def plain_float(x):
    return float(np.mean([z(ansatz(np.cos(x) * np.sqrt(2))), 1.0]))


def static_flag(angles, flip=False):
    c = ansatz(angles[0])
    for index, angle in enumerate(angles):
        if flip and index:
            c.ry(0, theta=angle)
    return c.state()


def sparse(x):
    return tc.templates.measurements.operator_expectation(ansatz(x[0]), operator)


@K.jit
def decorated(x):
    return z(ansatz(x))


class Model:
    def method(self, x):
        return z(ansatz(2 * x))


def rare(x):
    return z(ansatz(x))


def assigns_item(x):
    values = np.zeros(2)
    values[0] = z(ansatz(x))
    return values


def draws(x):
    return z(ansatz(x + K.implicit_randn()[0]))


def branches(x):
    return z(ansatz(x if x > 0.5 else -x))


def uses_math(x):
    return z(ansatz(math.sin(x)))


def reads_a_sweep(x):
    return z(ansatz(x * field))


def in_place(x):
    x *= 2
    return z(ansatz(x[0]))


def many_integers(k):
    return z(ansatz(0.1 * k))


K.set_random_state(0)
model = Model()
print(json.dumps([plain_float(x) for x in xs]), rare(0.3), z(ansatz(0.2)))
for index, x in enumerate(xs):
    state = static_flag([x, 2 * x], flip=index % 2 == 0)
    state[1] = 0.25
    field, angles = x, np.array([x])
    print(state.real.round(9), sparse(angles), decorated(x), model.method(x), K.implicit_randu())
    print(assigns_item(x), draws(x), branches(x), uses_math(x), reads_a_sweep(0.5), many_integers(index))
    print(in_place(angles), angles)
print(round(scipy.optimize.minimize(sparse, [2.0], method="Nelder-Mead").fun, 6))
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("backend"), backend.RULE, SOURCE, prelude=PRELUDE)


@pytest.fixture(scope="module")
def moved(study):
    (proposal,) = (x for x in study.found if isinstance(x, Proposal))
    return proposal.candidate


@pytest.mark.parametrize(
    "text",
    [
        "@on_jax(items=True)\ndef plain_float(x):",
        "as_float(traceable(np.mean)([z(ansatz(traceable(np.cos)(x) * np.sqrt(2))), 1.0]))",
        "@on_jax\ndef static_flag(",
        "(ansatz(x[0]), constant(operator))",
        "\n\n@on_jax\ndef decorated(",
        "    @on_jax\n    def method(",
        "return tc.backend.real(",
        "\n\ndef rare(",
    ],
)
def test_rewrites(moved, text):
    assert text in moved.source.decode()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("assigns_item", "assigns to an item"),
        ("draws", "random stream"),
        ("branches", "branches on a computed value"),
        ("uses_math", "calls sin on a computed value"),
        ("reads_a_sweep", "reads field, which changes"),
        ("in_place", "in place"),
        ("many_integers", "argument 0 of many_integers"),
    ],
)
def test_gives_advice(study, moved, name, reason):
    assert f"\n\ndef {name}(" in moved.source.decode()
    assert any(reason in x.reason for x in study.found if isinstance(x, Obstacle))


def test_keeps_the_numbers_and_the_random_stream(study, moved):
    printed = run_bare(moved, study.folder / "bare")
    np.testing.assert_allclose(numbers_in(printed), numbers_in(study.printed), rtol=1e-7, atol=1e-8)


def test_does_not_propose_again(moved):
    assert not backend.find(Program(moved))


@pytest.mark.parametrize(
    ("source", "places"),
    [
        ('tc.set_backend("tensorflow")', 1),
        ("tc.set_backend(name)", 1),
        ("tc.Circuit(2)", 1),
        ('tc.set_backend("jax"); tc.Circuit(2)', 0),
        ('tc.set_backend("numpy"); tc.set_backend("pytorch")', 0),
    ],
)
def test_find(tmp_path, source, places):
    candidate = Candidate(tmp_path / "run.py", f"import tensorcircuit as tc\n{source}\n".encode(), {})
    assert len(backend.find(Program(candidate))) == places


@pytest.mark.parametrize(
    "printed",
    [
        "tf.Tensor([0.5 1.5], shape=(2,), dtype=float32)",
        "<tf.Tensor: shape=(2,), dtype=float32, numpy=array([0.5, 1.5], dtype=float32)>",
        "<tf.Variable 'Variable:0' shape=(2,) dtype=float32, numpy=array([0.5, 1.5], dtype=float32)>",
        "tensor([5.0e-01, 1.5e+00], dtype=torch.float64, requires_grad=True)",
        "tensor([0.5, 1.5], grad_fn=<FunBackward>)",
    ],
)
def test_a_tensor_reads_the_same_however_it_is_printed(printed):
    (ours,), (theirs,) = Unrounder().lines("Array([0.5, 1.5], dtype=float32)"), Unrounder().lines(printed)
    assert (theirs.words, theirs.values) == (ours.words, ours.values)
