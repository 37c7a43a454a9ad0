"""`tc-optimize paths`, and the measuring of finalists."""

import dataclasses
import json

import numpy as np
import pytest
from contraction.test_contraction import in_process, lattice, odd_network

from tc_optimize.contraction.costs import cost_of
from tc_optimize.contraction.search import default_row
from tc_optimize.contraction.slicing import sliced
from tc_optimize.rewriters.rules.contraction import _tree_file
from tc_optimize.skill.cli import main
from tc_optimize.skill.trees import benchmark_trees, benchmark_worker, search_script
from tc_optimize.skill.trees.benchmark_trees import Finalist, break_even
from tc_optimize.skill.trees.benchmark_worker import Speed, TreeBenchmark
from tc_optimize.skill.trees.capture_networks import Captured

from support import forked_trials
from support.rule_harness import script

WIDE = """
    import tensorcircuit as tc

    side, layers = {size}
    c = tc.Circuit(side * side)
    for layer in range(layers):
        c.rx(range(side * side), theta=0.3 + layer)
        for q in range(side * side):
            if q + side < side * side:
                c.cz(q, q + side)
            if (q + 1) % side:
                c.cz(q, q + 1)
    for bit in "01":
        print(c.amplitude(bit * side * side))
    """


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(search_script, "locally", lambda *args: in_process(*args, most=3))
    monkeypatch.setattr(benchmark_trees, "locally", lambda *args: in_process(*args[:3]))
    monkeypatch.setattr("tc_optimize.contraction.schedule._TASK_FRACTION", 0)
    monkeypatch.setattr(benchmark_worker, "MOST_CALLS", 1)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)

    def run(*words):
        with forked_trials.forked_trials():
            return main.main(["paths", *map(str, words)]), *capsys.readouterr()

    return run


def test_a_script_far_too_large_to_run_gets_a_sliced_tree(run, tmp_path):
    path = script(tmp_path, WIDE.format(size=(7, 4)), "wide one.py")
    status, out, _ = run(path, "--json", "--save", "--max-memory", "40MB", "--calls", 7)
    (found,) = json.loads(out)["networks"]
    assert (status, found["calls"], found["line"], found["gradient"]) == (0, 7, 14, False)
    assert found["default"]["reason"] == "too large for the free memory"
    ((network, tree),) = _tree_file.read(tmp_path / "wide one_trees.json").items()
    cost = cost_of(network, tree)
    assert cost.largest <= found["max_elements"] < 40e6 / 8
    assert cost.slices == found["best"]["slices"] > 1
    assert found["finalists"][0]["projected"]


def test_the_tables_name_the_baseline_and_nothing_is_written(run, tmp_path):
    status, out, _ = run(script(tmp_path, WIDE.format(size=(4, 2)), "[red].py"))
    assert status == 0
    assert out.startswith("[red].py:14: ")
    assert "2 x value" in out
    assert [line.split()[0] for line in out.splitlines() if line.strip()].count("TensorCircuit") == 2
    assert [x.name for x in tmp_path.iterdir()] == ["[red].py"]


@pytest.mark.parametrize(
    ("source", "words", "status", "message"),
    [
        ("print(1)", [], 0, "contracts no network"),
        ("1 / 0", [], 3, "ZeroDivisionError"),
        ("def", [], 2, "line 1"),
        ("", ["--budget", "nan"], 2, "--budget"),
        ("", ["--budget", "1"], 2, "Raise --budget"),
        ("", ["--calls", "0"], 2, "--calls"),
        ("", ["--save"], 2, "--force"),
    ],
)
def test_what_cannot_be_searched_is_explained_and_loses_nothing(run, tmp_path, source, words, status, message):
    (mine := tmp_path / "run_trees.json").write_text("mine")
    result = run(script(tmp_path, source), *words)
    assert result[0] == status
    assert message in result[1] + result[2]
    assert mine.read_text() == "mine"


def captured_of(network, **settings):
    return dataclasses.replace(Captured(network, network, "run.py", 1, "complex64", "jax", True, False, 1), **settings)


def test_the_calls_and_the_memory_decide_among_measured_finalists(monkeypatch):
    first = default_row(network := lattice(4, 4))
    rows = [dataclasses.replace(first, cost=dataclasses.replace(first.cost, slices=n)) for n in (1, 2, 3)]
    speeds = [Speed(1, 1, 10), Speed(50, 0.1, 1000)]
    monkeypatch.setattr(benchmark_trees, "locally", lambda *_: enumerate(speeds))

    def order(*settings):
        return [one.row.cost.slices for one in benchmark_trees.rank(captured_of(network), rows, 100, *settings)]

    assert (order(1), order(100), order(100, 500)) == ([1, 2, 3], [2, 1, 3], [1, 3, 2])


def test_break_even_repays_the_search_and_the_extra_compiling():
    row = default_row(lattice(3, 3))
    slow, fast = Finalist(row, Speed(2, 1.5, None)), Finalist(row, Speed(6, 0.5, None))
    assert break_even(fast, slow, 10) == 14
    assert break_even(slow, fast, 10) is None
    assert break_even(Finalist(row), slow, 10) is None


def test_a_gradient_is_measured_with_its_memory():
    tree = default_row(network := lattice(3, 4)).tree
    value, gradient = (
        benchmark_worker.speed_of(TreeBenchmark(network, sliced(network, tree, 4), "complex64", "jax", True, x))
        for x in (False, True)
    )
    assert gradient.memory_bytes > value.memory_bytes > 0


def test_the_baseline_contracts_the_same_network_as_a_tree():
    for network in [lattice(3, 3), *map(odd_network, range(20))]:
        tensors = benchmark_worker._random_tensors(network, "complex64")
        jobs = (
            TreeBenchmark(network, tree, "complex64", "numpy", False, False)
            for tree in (None, default_row(network).tree)
        )
        np.testing.assert_allclose(*(benchmark_worker._contraction(job)(tensors) for job in jobs), atol=1e-4)
