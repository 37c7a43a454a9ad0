"""A search whose trials run in the oldest supported environment. `make test-oldest` names its Python."""

import os
import subprocess
import sys

import numpy as np

import tc_optimize

from support.rule_harness import numbers_in, script

TRAINING = """
    import jax
    import numpy as np
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_dtype("complex128")

    def energy(theta):
        c = tc.Circuit(6)
        for layer in theta:
            for i in range(6):
                c.ry(i, theta=layer[i])
                c.cnot(i, (i + 1) % 6)
        return sum(c.expectation_ps(z=[i]) for i in range(6)).real

    step, theta = jax.jit(jax.value_and_grad(energy)), np.linspace(0, 1, 24).reshape(4, 6)
    for _ in range(5):
        value, gradient = step(theta)
        theta = theta - 0.1 * gradient
    print(value)
"""


def test_a_script_is_optimized_there_and_then_runs_on_the_oldest_and_the_newest(tmp_path):
    python = os.environ["OLDEST_PYTHON"]
    result = tc_optimize.optimize(script(tmp_path, TRAINING), only=["compiler"], budget=120, python=python)
    assert (result.verdict, result.environment["jax"]) == ("equal", "0.6.2")
    assert result.remaining.engines == ["native"], result.attempts
    runs = [(python, result.script), (python, result.optimized), (sys.executable, result.optimized)]
    expected, *found = (numbers_in(subprocess.check_output(command, text=True)) for command in runs)
    np.testing.assert_allclose(found, [expected] * 2, rtol=1e-9)
