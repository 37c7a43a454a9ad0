"""Whatever a user would see differently is recorded differently."""

import collections
import pickle
import threading

import numpy as np
import pytest

from tc_optimize.probes.harness.capture.number_table import MOST_ELEMENTS, Numbers
from tc_optimize.probes.harness.protocol import UNREADABLE
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.verification.compare_outputs import Results

from support.forked_trials import forked_trials
from support.rule_harness import script

# In each, `pick(a, b)` is `a` in one run and `b` in the other.
DIFFERENT = [
    "plt.contourf(x, x, pick(z, z.T))",
    "plt.tricontour(z[0], z[1] ** 2, pick(x, x[::-1]))",
    "plt.pcolormesh(pick(x, 2 * x), x, z)",
    "plt.imshow(z, extent=(0, pick(1, 2), 0, 1))",
    "plt.imshow(z, origin=pick('lower', 'upper'))",
    "plt.quiver(z, pick(z, -z))",
    "plt.bar(pick(['01', '10'], ['10', '01']), [1, 2])",
    "plt.xticks([0, 1], pick(['even', 'odd'], ['odd', 'even']))",
    "plt.scatter(x, x, s=pick(1 + x, 2 + x))",
    "plt.plot(x); plt.legend([pick('edge', 'bulk')])",
    "plt.table([[pick('0.5', '0.6')]])",
    "plt.colorbar(plt.imshow(z)).set_label(pick('energy', 'entropy'))",
    "plt.figure().add_subplot(projection='3d').plot_surface(z, z.T, pick(z, -z))",
    "plt.plot(x)[0].set_ydata(pick(x, -x)); plt.show()",
    "rich.print(pick(0.5, 0.6))",
]
ALIKE = [
    "plt.plot(pick(range(4), np.arange(4.0)), pick([jnp.float32(v) for v in x], x))",
    "plt.imshow(pick(z.tolist(), jnp.asarray(z)))",
    "plt.bar(pick({'a': 1}.keys(), ['a']), height=pick({'a': 1}.values(), np.ones(1)))",
    "pick(plt, plt.gca()).hist(x, 3)",
]
PRELUDE = """
import jax.numpy as jnp, matplotlib.pyplot as plt, numpy as np, rich
x, z = np.arange(4.0), np.arange(16.0).reshape(4, 4)
def pick(*options): return options[{side}]
def mark(): plt.close("all"); plt.plot([123]); plt.title("NEXT"); plt.close("all"); print("NEXT")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """For each side, what each statement has output."""
    statements, sides = DIFFERENT + ALIKE, []
    with forked_trials(), Runner.open([], 600, allow_network=False) as runner:
        for side in (0, 1):
            source = PRELUDE.format(side=side) + "\nmark()\n".join(statements)
            candidate = Candidate.read(script(tmp_path_factory.mktemp("plots"), source))
            (trial,) = runner.run(Job(candidate, 300, {"observe": True}))
            assert trial.finished, trial.record.message
            results, outputs = Results(trial), collections.defaultdict(list)
            for items in results.channels.values():
                at = 0
                for item in items:
                    at += "NEXT" in item.text or list(results.of(item)) == [123]
                    outputs[statements[at]].append((item.text, results.of(item).tolist()))
            sides.append(outputs)
    return sides


@pytest.mark.parametrize("statement", DIFFERENT + ALIKE)
def test_an_output_is_recorded_by_its_data(recorded, statement):
    assert (recorded[0][statement] == recorded[1][statement]) == (statement in ALIKE)


class Model:
    __slots__ = ("weight",)

    def __call__(self):
        return self.weight


def test_the_numbers_inside_any_object_are_read():
    model, numbers = Model(), Numbers()
    model.weight = collections.deque([0.25, np.ones(2)])
    numbers.of_tree("file", pickle.loads(pickle.dumps(model)))
    assert list(numbers.chunks[0][0]) == [0.25, 1, 1]


def test_an_object_that_cannot_be_read_is_marked():
    assert UNREADABLE in Numbers().of_tree("shown value", [1.0, threading.Lock()]).text


@pytest.mark.parametrize("dtype", [int, "complex64"])
def test_a_large_array_is_folded_and_still_shows_a_moved_entry(dtype):
    numbers = Numbers()
    for at in (5, 5 + MOST_ELEMENTS):
        array = np.zeros(3 * MOST_ELEMENTS, dtype)
        array[at] = 1
        numbers.of_tree("plot", array)
    (first, _), (second, _) = numbers.chunks
    assert first.size == second.size < array.size
    assert not np.allclose(first, second)
