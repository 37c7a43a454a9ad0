"""The rule that carries a state forward."""

import pytest

from tc_optimize.rewriters.rules.simulation import carry_state

from support.rule_harness import Study

PRELUDE = """
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")


def step(c, angle=0.3):
    c.rx(range(3), theta=angle)
    c.cnot(0, 1)
    return c


def evolved(count, angle=0.3):
    c = tc.Circuit(3)
    for _ in range(count):
        step(c, angle)
    return c


def z(c):
    print(c.expectation_ps(z=[1]).real)


def ended(c):
    c.h(1)
    return c

"""
REPEATING = {
    "rebuilt": "for m in range(8): z(evolved(m))",
    "rebuilt with a last gate": "[z(ended(evolved(m))) for m in range(8)]",
    "growing": "c, t = evolved(0), 0\nwhile t < 8:\n    z(step(c))\n    t += 1",
    "twice": "angle = 0.2\nz(evolved(5, angle))\nprint(evolved(5, angle).probability())",
    "on each trip": "for i in range(4): print(evolved(5).expectation_ps(z=[i % 3]).real)",
}
NOT_REPEATING = {
    "a sweep": "for angle in (0.1, 0.2, 0.3, 0.4): z(evolved(5, angle))",
    "read once": "c = evolved(0)\nfor _ in range(8): step(c)\nz(c)",
    "another variable": "def f(a): z(evolved(5, a))\ndef g(a): z(evolved(5, a))\nf(0.1), g(0.2)",
    "another value": "angle = 0.2\nz(evolved(5, angle))\nangle = 0.4\nz(evolved(5, angle))",
}


@pytest.mark.parametrize("name", REPEATING)
def test_spellings(tmp_path, name):
    study = Study(tmp_path, carry_state.RULE, REPEATING[name], PRELUDE)
    assert "c = CarriedCircuit(3)" in study.after("evolved")
    study.assert_same_numbers(["evolved"])


@pytest.mark.parametrize("name", NOT_REPEATING)
def test_near_misses(tmp_path, name):
    assert not Study(tmp_path, carry_state.RULE, NOT_REPEATING[name], PRELUDE).found


def test_its_own_output_is_left_alone(tmp_path):
    carried = Study(tmp_path, carry_state.RULE, REPEATING["rebuilt"], PRELUDE).proposals("evolved")[0].candidate
    assert not Study(tmp_path, carry_state.RULE, candidate=carried).found
