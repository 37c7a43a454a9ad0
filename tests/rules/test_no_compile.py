"""The rule that moves work to NumPy where compiling does not pay."""

from unittest import mock

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.dataflow import dataflow_of
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.jit import no_compile
from tc_optimize.rewriters.rules.jit._numpy_portability import numpy_fault

from support.rule_harness import Study, script

SOURCE = """
from functools import partial


def z(angle, n=1):
    c = tc.Circuit(n)
    c.rx(0, theta=angle)
    return K.real(c.expectation_ps(z=[0]))


def decorated():
    @partial(jax.jit, static_argnums=0)
    def measure(n, angles):
        return z(angles[0], n)

    print(measure(1, jnp.ones(1)).block_until_ready())


def called():
    def measure(angle):
        return z(angle)

    measure = K.jit(measure)
    print(measure(0.2), measure(0.3))


def differentiated():
    measure = jax.jit(z)
    measure(0.1), jax.eval_shape(jax.grad(measure), 0.1)


def frozen():
    scale = 1.0
    measure = jax.jit(lambda angle: z(scale * angle))
    for scale in (1.0, 2.0):
        print(measure(0.4))


class Probe:
    def __init__(self, width):
        self.width = width
        self.read = jax.jit(lambda angle: z(angle, self.width))


class Dial:
    def __init__(self):
        self.gain = 1.0
        self.show = jax.jit(lambda angle: z(angle * self.gain))


probe, dial = Probe(2), Dial()
for dial.gain in (1.0, 2.0):
    print(probe.read(0.3), dial.show(0.3))


def eager():
    matrix = tc.quantum.PauliStringSum2COO([[1], [2]], [0.5, 2.0])
    print(z(0.7).at[...].add(1), np.asarray(matrix.todense()), int(K.is_sparse(matrix)))


decorated(), called(), differentiated(), frozen(), eager()
"""
# So that the proposals do not depend on the speed of the machine.
FREE = {"STOCK_SECONDS": (0, 0), "LEAST_STAGING_SECONDS": 0}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with mock.patch.multiple(no_compile, **FREE):
        return Study(tmp_path_factory.mktemp("no_compile"), no_compile.RULE, SOURCE)


@pytest.mark.parametrize(
    ("case", "after"),
    [
        ("decorated", "does.\n    @on_numpy\n    def measure"),
        ("Probe", "self.read = on_numpy(lambda"),
        ("called", "measure = on_numpy(measure)"),
        ("eager", "on_numpy(tc.quantum.PauliStringSum2COO)([[1], [2]]"),
        ("eager", "on_numpy(z)(0.7)"),
    ],
)
def test_changes(study, case, after):
    assert after in study.after(case)


@pytest.mark.parametrize("case", ["decorated", "called", "Probe", "eager"])
def test_same_numbers(study, case):
    study.assert_same_numbers([case])


def test_near_misses(study):
    assert not study.proposals("differentiated") + study.proposals("frozen")
    assert "keeps the first value of scale" in study.reasons("frozen")
    assert "keeps the first value of gain" in study.reasons("Dial")
    with mock.patch.multiple(no_compile, STOCK_SECONDS=(1e3, 0)):
        assert not study.under(no_compile.RULE).proposals("called")


def test_a_whole_script(tmp_path):
    source = """
    def main():
        K = tc.set_backend('jax')
        tc.set_dtype("complex128")
        c = tc.Circuit(1)
        c.rx(0, theta=0.3)
        print(K.real(c.expectation_ps(z=[0])))


    main()
    """
    with mock.patch.multiple(no_compile, **FREE):
        study = Study(tmp_path, no_compile.RULE, source, "import tensorcircuit as tc\n")
    assert "tc.set_backend('numpy')" in study.after("main", "script")
    study.assert_same_numbers(["main"], "script")


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("return K.grad(g)(x)", "needs JAX"),
        ("return x.at[0].set(1)", "needs JAX"),
        ("return K.implicit_randu()", "other random numbers"),
        ("return c.sample(5)", "other random numbers"),
        ("x += 1", "in place"),
        ("y = K.ones(2)\nfor _ in x:\n    y += 1\n    kept.append(y)", "in place"),
        ("total = 0.0\nfor y in x:\n    total += y\nreturn total", ""),
        ("for row in x:\n    total = 0.0\n    for y in row:\n        total += y\n    kept.append(total)", ""),
        ("return rng.normal() + c.sample(5, status=x)", ""),
    ],
)
def test_what_must_stay_on_jax(tmp_path, body, fault):
    program = Program(Candidate.read(script(tmp_path, "def f(x):\n    " + body.replace("\n", "\n    "))))
    found = numpy_fault(dataflow_of(program), program.tree.body)
    assert fault in found if fault else not found
