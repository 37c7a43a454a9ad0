"""The search: its costs against cotengra's, its trees against einsum, and its limits."""

import functools
import itertools
import math
import os
import random
import time

import numpy as np
import psutil
import pytest

from tc_optimize.contraction import search as searching
from tc_optimize.contraction.costs import cost_of, elements
from tc_optimize.contraction.finders import cotengra_finder
from tc_optimize.contraction.finders.sweep import sweeps
from tc_optimize.contraction.network import Network, Tree
from tc_optimize.contraction.process_pool import locally
from tc_optimize.contraction.search import default_tree, search, unavailable
from tc_optimize.contraction.slicing import sliced
from tc_optimize.contraction.tasks import Problem, Task, perform
from tc_optimize.rewriters.runtime.trees.execute import Contraction


def in_process(function, tasks, seconds, most=17):
    """A fixed number of tasks, so that a busy machine changes no result."""
    yield from map(function, itertools.islice(tasks, most))


def odd_network(seed):
    """With hyperedges, traces, scalars, loose ends, several sizes and often several parts."""
    rng = random.Random(seed)
    inputs = [[] for _ in range(rng.randint(3, 12))]
    sizes = [rng.choice([1, 2, 2, 2, 3]) for _ in range(rng.randint(1, 12))]
    for index in range(len(sizes)):
        for term in rng.choices(inputs, k=rng.choice([1, 2, 2, 2, 3, 4])):
            term.append(index)
    output = rng.sample(range(len(sizes)), min(len(sizes), rng.randint(0, 2)))
    return Network(tuple(map(tuple, inputs)), tuple(output), tuple(sizes))


def lattice(rows, columns):
    cells = list(np.ndindex(rows, columns))
    bonds = [(a, b) for a in cells for b in ((a[0] + 1, a[1]), (a[0], a[1] + 1)) if b[0] < rows and b[1] < columns]
    inputs = tuple(tuple(index for index, bond in enumerate(bonds) if cell in bond) for cell in cells)
    return Network(inputs, (), (2,) * len(bonds))


def assert_right(network, tree):
    rng = np.random.default_rng(0)
    tensors = [rng.normal(size=[network.sizes[index] for index in term]) for term in network.inputs]
    expected = np.einsum(*itertools.chain(*zip(tensors, network.inputs, strict=True)), network.output)
    assert sorted(itertools.chain(*tree.steps)) == list(range(2 * len(tensors) - 2))
    result = Contraction(network.inputs, network.output, network.sizes, tree.steps, tree.sliced).on_numpy(tensors)
    np.testing.assert_allclose(result, expected, atol=1e-9)


def test_costs_of_a_product_of_matrices():
    network = Network(((0, 1), (1, 2), (2, 3)), (0, 3), (2, 3, 5, 7))
    assert vars(cost_of(network, Tree(((0, 1), (3, 2))))) == {"flops": 100, "largest": 14, "write": 24, "slices": 1}
    cut = cost_of(network, Tree(((0, 1), (3, 2)), (2,)))
    assert vars(cut) == {"flops": 100, "largest": 14, "write": 80, "slices": 5}
    assert (cut.fits(15, gradient=False), cut.fits(15, gradient=True), cut.fits(16, gradient=True)) == (1, 0, 1)


def test_costs_are_cotengras():
    network = lattice(5, 6)
    tree = sliced(network, default_tree(network), 8)
    cost, theirs = cost_of(network, tree), cotengra_finder._theirs(network, tree)
    assert cost.slices == theirs.nslices > 1
    assert (cost.flops, cost.largest, cost.write) == (theirs.total_flops(), theirs.max_size(), theirs.total_write())


@pytest.mark.parametrize("method", ["omeco", "hybrid", "greedy", "kahypar", "sweep"])
def test_each_method_and_its_annealing_contract_odd_networks_rightly(method):
    if method.replace("hybrid", "omeco") in unavailable():
        pytest.skip("not installed")
    for seed in range(int(os.environ.get("NETWORKS", 20))):
        network = odd_network(seed)
        limit = [None, 1, 4][seed % 3]
        problem = Problem(network, limit, gradient=seed % 4 == 0)
        first = perform(Task(problem, method, 16, 0.001))
        for found in (first, perform(Task(problem, method, 16, 0.002, first))):
            assert_right(network, found.tree)
            assert found.cost.largest <= max(limit or math.inf, elements(network, network.output))


@pytest.mark.parametrize("missing", [{}, {"omeco": "", "kahypar": ""}])
def test_the_table_has_each_method_that_is_installed_and_the_best_first(monkeypatch, missing):
    missing = missing | unavailable()
    monkeypatch.setattr(searching, "unavailable", lambda: missing)
    monkeypatch.setattr("tc_optimize.contraction.schedule._TASK_FRACTION", 0)
    monkeypatch.setattr("tc_optimize.contraction.schedule._LONG_RUN_FRACTION", 0)
    rows = search(network := lattice(5, 6), 1000, max_elements=2**4, spread=in_process)
    methods = {"default", "sweep", "greedy", "kahypar", "omeco", "hybrid"} - {*missing, "hybrid" * ("omeco" in missing)}
    assert {row.method.removesuffix(" + annealing") for row in rows} == methods
    assert {row.slicer for row in rows} == {"", "built-in", "cotengra", "omeco"} - set(missing)
    assert [row.fits for row in rows] == [True] * (len(rows) - 1) + [False]
    assert [row.cost.work for row in rows[:-1]] == sorted(row.cost.work for row in rows[:-1])
    assert all(row.cost == cost_of(network, row.tree) and row.cost.work <= row.median.work for row in rows)
    assert sum(row.repeats for row in rows) == 18


@pytest.mark.parametrize("gradient", [False, True])
def test_a_search_without_any_result_still_fits_the_limit(gradient):
    nothing = functools.partial(in_process, most=0)
    cost = search(lattice(12, 12), 1, max_elements=2**11, gradient=gradient, spread=nothing)[0].cost
    assert cost.slices > 1
    assert (cost.write // cost.slices if gradient else cost.largest) <= 2**11


def test_an_output_above_the_limit_is_said_not_to_fit():
    network = Network(((0, 3), (1, 3, 4), (2, 4)), (0, 1, 2), (2,) * 5)
    for limit, fits in ((4, False), (8, True)):
        rows = search(network, 1, max_elements=limit, spread=functools.partial(in_process, most=0))
        assert {row.fits for row in rows} == {fits}


def test_the_budget_follows_the_expected_calls():
    given = []

    def noting(function, tasks, seconds):
        given.append(seconds)
        yield from ()

    network = lattice(10, 10)
    once = searching.default_row(network).cost.seconds
    for calls in (1, round(2000 / once), 10**12):
        search(network, 5000, calls=calls, spread=noting)
    assert given == pytest.approx([0, 1000, 5000], abs=20)


def test_a_long_strip_is_swept_near_the_width_of_its_short_side():
    random.seed(0)
    network = lattice(6, 60)
    shuffled = Network(tuple(random.sample(network.inputs, len(network.inputs))), (), network.sizes)
    assert min(cost_of(shuffled, tree).largest for tree in itertools.islice(sweeps(shuffled), 7)) <= 2**9


def test_a_worker_that_dies_costs_one_task_and_none_outlives_the_search():
    before = set(psutil.Process().children())
    tasks = ["1", "__import__('os')._exit(1)", "2", "__import__('time').sleep(1000)"]
    results = locally(eval, iter(tasks), 1000, width=2)
    assert {next(results), next(results)} == {1, 2}
    results.close()
    assert list(locally(time.sleep, iter([1000]), 0.2)) == []
    assert set(psutil.Process().children()) == before
