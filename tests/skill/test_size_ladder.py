"""Which numbers of a script are lowered, and that a version finds its way back to the real size."""

import itertools
import textwrap
from pathlib import Path

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.skill.downscaling.size_ladder import ladders
from tc_optimize.skill.downscaling.size_parameters import dimensions_of

BODY = """
def energy(p, n, depth):
    c = tc.Circuit(n)
    for layer in range(depth):
        for i in range(n - 1):
            c.rzz(i, i + 1, theta=p[layer, i])
    return c.expectation_ps(z=[0])

step = K.jit(K.grad(energy), static_argnums=(1, 2))
"""

CASES = {
    "globals": ("sites, layers, steps = 21, 300, 5000\nfor _ in range(steps):\n    step(p, sites, layers)", []),
    "literals in a call": ("step(p, 21, depth=300)", []),
    "arithmetic": (
        "half = 300\nclass Model:\n    def __init__(self):\n        self.n = 21\nstep(p, m.n, 2 * half)",
        [],
    ),
    "option defaults": (
        "parser.add_argument('--num-sites', default=21)\nparser.add_argument('-d', '--deep', default=300)\n"
        "parser.add_argument('--seed', default=77)\nstep(p, a.num_sites, a.deep)",
        [],
    ),
    "given options": (
        "parser.add_argument('--n', default=4)\nparser.add_argument('-d', '--deep', default=2)\nstep(p, a.n, a.deep)",
        ["--n=21", "-d", "300"],
    ),
    "argv": ("import sys\nn = int(sys.argv[1])\nstep(p, n, int(sys.argv[2]))", ["21", "300"]),
    "a batch": ("rows = 300\nxs = np.ones((rows, 2))\nbatched = K.vmap(f)\nbatched(xs)\nstep(p, 21, 2)", []),
}


def candidate(tail):
    return Candidate(Path("run.py"), (textwrap.dedent(BODY) + tail + "\n").encode())


@pytest.mark.parametrize(("tail", "args"), CASES.values(), ids=CASES)
def test_sizes_are_traced_to_their_origin(tail, args):
    original = candidate(tail)
    ladder = ladders(dimensions_of(Program(original), args))[0]
    assert [(x.value, x.is_qubits, value) for x, value in ladder[0].values] == [(21, True, 9), (300, False, 3)]
    assert all(lower.work < higher.work < lower.real.work for lower, higher in itertools.pairwise(ladder))
    small = ladder[0].script(original)
    compile(small.source, "run.py", "exec")
    assert (small.source, ladder[0].arguments(args)) != (original.source, args)
    assert ladder[0].moved(small, ladder[0].real) == original
    assert ladder[0].real.arguments(args) == args


def test_a_number_that_a_rule_has_copied_goes_back_too():
    original = candidate("step(p, 4, 300)\nprint(3)")
    size = ladders(dimensions_of(Program(original), []))[0][0]
    small = size.script(original)
    twice = Candidate(small.script, small.source * 2)
    assert size.moved(twice, size.real).source == original.source * 2


def test_a_small_script_has_nothing_to_lower():
    assert ladders(dimensions_of(Program(candidate("step(p, 8, 3)")), [])) == []
