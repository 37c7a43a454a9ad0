"""The allow-list of effects, and changes under another name, in many spellings."""

import ast
import textwrap
from pathlib import Path

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.dataflow import dataflow_of
from tc_optimize.rewriters.analysis.effects import may_change, side_effect
from tc_optimize.rewriters.analysis.program import Program

PRELUDE = """
import functools, itertools, operator, random, sys, types
from dataclasses import dataclass
from random import gauss
import jax, optax, scipy.stats, unheard_of
import numpy as np
import tensorcircuit as tc
K = tc.set_backend("jax")
rng = np.random.default_rng(0)
"""


def analysed(source):
    program = Program(Candidate(Path("run.py"), (PRELUDE + textwrap.dedent(source)).encode()))
    return dataflow_of(program), {getattr(x, "name", ""): x for x in program.tree.body}


def effect(setup, body):
    dataflow, named = analysed(f"{setup}\ndef f(x):\n{textwrap.indent(body, '    ')}\nf(0.5)\n")
    return side_effect(dataflow, [named["f"]])


@pytest.mark.parametrize(
    ("setup", "body", "reason"),
    [
        ("", "return x + random.gauss(0, 1)", "random"),
        ("", "return x + gauss(0, 1)", "random"),
        ("", "return x + rng.laplace()", "random"),
        ("", "return x + np.random.vonmises(0, 1)", "random"),
        ("", "return x + np.random.default_rng().normal()", "random"),
        ("", "return x + scipy.stats.norm.rvs()", "random"),
        ("noise = scipy.stats.norm(0, 1)", "return x + noise.rvs()", "random"),
        ("draw = rng.normal", "return x + draw()", "random"),
        ("draw = functools.partial(random.gauss, 0)", "return x + draw(1)", "random"),
        ("models = {'a': lambda: 0.0, 'b': random.random}", "return x + models[sys.argv[1]]()", "random"),
        ("def call(g):\n    return g()", "return x + call(rng.normal)", "random"),
        ("def make():\n    return rng.normal\ndraw = make()", "return x + draw()", "random"),
        ("class N:\n    def __call__(self):\n        return rng.normal()\nn = N()", "return n()", "random"),
        ("class N:\n    @property\n    def v(self):\n        return gauss(0, 1)\nn = N()", "return n.v", "random"),
        ("", "return sum(map(rng.normal, [x]))", "random"),
        ("", "return tc.gates.random_single_qubit_gate()", "random"),
        ("", "return K.implicit_randn()", "random"),
        ("", "c = tc.Circuit(1)\nc.depolarizing(0, px=x, py=x, pz=x)", "random"),
        ("", "c = tc.Circuit(1)\nc.thermalrelaxation(0, t1=x)", "random"),
        ("s = None if sys.argv[1:] else 0.1", "c = tc.Circuit(1)\nc.depolarizing(0, px=x, status=s)", "random"),
        ("kind = tc.Circuit if sys.argv[1:] else tc.DMCircuit", "c = kind(1)\nc.depolarizing(0, px=x)", "random"),
        ("", "c = tc.Circuit(1)\ngetattr(c, 'depolarizing')(0, px=x)", "random"),
        ("conf = 0", "return tc.Circuit(1).expectation_ps(z=[0], noise_conf=conf)", "random"),
        ("", "return unheard_of.noise(x)", "not known"),
        ("", "return x * unheard_of.FIELD", "not known"),
        ("queue = unheard_of.Queue()", "return x + queue.get()", "not known"),
        ("device = unheard_of.Device()", "return device.query(x)", "not known"),
        ("", "sys.stdout.write('.')", "calls write"),
        ("count = itertools.count()", "return x + next(count)", "changes count"),
        ("def stream():\n    yield 1\nitems = stream()", "return [x * y for y in items]", "changes items"),
        ("log = []\ndef note(to, x):\n    to.append(x)", "note(log, x)", "changes to"),
        ("table = np.zeros(2)", "row = table\nrow += x", "changes row"),
        ("table = np.zeros(2)", "np.add(table, x, table)", "changes table"),
        ("base = tc.Circuit(1)", "base.rx(0, theta=x)", "changes base"),
        ("opt = K.optimizer(optax.adam(0.1))", "return opt.update(x, x)", "changes opt"),
        ("def g(x, seen=[]):\n    seen.append(x)", "g(x)", "changes seen"),
    ],
)
def test_what_is_not_pure(setup, body, reason):
    assert reason in effect(setup, body)


@pytest.mark.parametrize(
    ("setup", "body"),
    [
        ("", "c = tc.DMCircuit(1)\nc.depolarizing(0, px=x, py=x, pz=x)\nreturn K.real(c.expectation_ps(z=[0]))"),
        ("def noisy(c):\n    c.amplitudedamping(0, gamma=0.1, p=1)", "c = tc.DMCircuit(1)\nnoisy(c.copy())"),
        ("", "c = tc.Circuit(1)\nc.depolarizing(0, px=0.1, status=x)\nreturn c.sample_expectation_ps(z=[0])"),
        ("w = rng.normal(size=4)", "return (w.reshape(2, 2).T @ w[:2]).sum() * x"),
        ("", "own = np.random.default_rng(3)\nreturn x * own.normal()"),
        ("", "return jax.random.normal(jax.random.PRNGKey(0))"),
        ("opt = optax.adam(0.1)", "return opt.update(x, opt.init(x))"),
        ("def layer(c):\n    c.h(0)\nother = tc.Circuit(1)\nlayer(other)", "layer(tc.Circuit(1))"),
        ("", "c = tc.Circuit(1)\nfor axis in 'xy':\n    getattr(c, f'r{axis}')(0, theta=x)"),
        ("gates = {'a': tc.gates.rx, 'b': lambda theta: theta}\nname = sys.argv[1] + ''", "gates[name](theta=x)"),
        ("def g(k):\n    k += 1\nn = 3", "g(2 * n)"),
        ("terms = [1.0]", "parts = list(terms)\nparts.append(x)\ntotal = 0.0\ntotal += parts[0]"),
        ("", "def g(y: unheard_of.Array) -> unheard_of.Array:\n    raise ValueError(y)"),
    ],
)
def test_what_is_pure(setup, body):
    assert effect(setup, body) == ""


def changed(setup, statement):
    reader = "def f():\n    return table, array, options.fields, options.rate"
    common = "table, array = {'h': [1.0]}, np.ones(2)\noptions = types.SimpleNamespace(fields=[1.0], rate=0.1)"
    dataflow, named = analysed(f"{common}\n{reader}\n{setup}\nfor step in range(9):\n    {statement}\n")
    loop = dataflow.program.tree.body[-1]
    assert isinstance(loop, ast.For)
    return {variable.name for variable in may_change(dataflow, [loop], [named["f"]])}


@pytest.mark.parametrize(
    ("setup", "statement", "name"),
    [
        ("def anneal(model):\n    model['h'] = 0", "anneal(table)", "table"),
        ("def anneal(model):\n    model *= 0.5", "anneal(model=array)", "array"),
        ("def anneal(*models):\n    models[0].clear()", "anneal(table)", "table"),
        ("other = table['h']", "other[0] = step", "table"),
        ("view = array.reshape(1, 2).T", "view[0] = step", "array"),
        ("both = [table, {}]", "[x.update(h=0) for x in both]", "table"),
        ("def current():\n    return array", "current().fill(0)", "array"),
        ("", "np.multiply(array, 0.5, out=array)", "array"),
        ("", "rng.shuffle(array)", "array"),
        ("", "unheard_of.anneal(table)", "table"),
        ("", "setattr(options, 'rate', step)", "options"),
        ("", "vars(options).update(rate=step)", "options"),
        ("", "operator.setitem(table, 'h', step)", "table"),
        ("", "globals()['array'] = step", "array"),
        ("def grow(x):\n    x.append(1)", "grow(options.fields)", "fields"),
        ("def anneal(model):\n    model['h'] = 0\nhooks = [functools.partial(anneal, table)]", "hooks[0]()", "table"),
        (
            "class S:\n    def __init__(self, m):\n        self.m = m\n    def step(self):\n        self.m['h'] = 0\n"
            "s = S(table)",
            "s.step()",
            "table",
        ),
        ("@dataclass\nclass S:\n    m: dict\ns = S(table)", "s.m['h'] = 0", "table"),
        ("def steps(m):\n    while True:\n        m['h'] = 0\n        yield\ns = steps(table)", "next(s)", "table"),
    ],
)
def test_a_change_under_another_name_is_found(setup, statement, name):
    assert name in changed(setup, statement)


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("history = []", "history.append(array)"),
        ("", "print(table, array); np.save('a', array)"),
        ("def anneal(model):\n    model['h'] = 0", "anneal(dict(table))"),
        ("def anneal(model):\n    model['h'] = 0\nanneal(table)", "anneal({})"),
        ("", "own = 2 * array; own[0] = step"),
    ],
)
def test_reading_and_copying_change_nothing(setup, statement):
    assert not changed(setup, statement)


@pytest.mark.parametrize(
    ("source", "backend"),
    [
        ("", "numpy"),
        ("name = 'jax'\nif __name__ == '__main__':\n    tc.set_backend(name)", "jax"),
        ("tc.set_backend(sys.argv[1])", ""),
        ("if sys.argv[1:]:\n    tc.set_backend('jax')", ""),
        ("for name in ('jax', 'numpy'):\n    tc.set_backend(name)", ""),
    ],
)
def test_the_back_end_is_fixed_only_if_no_run_can_choose_another(source, backend):
    program = Program(Candidate(Path("run.py"), f"import sys\nimport tensorcircuit as tc\n{source}\n".encode()))
    assert dataflow_of(program).fixed_backend == backend
