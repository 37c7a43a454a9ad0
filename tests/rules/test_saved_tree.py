"""Capturing a script's networks, and running it with saved trees."""

import dataclasses
import itertools
import textwrap

import numpy as np
import opt_einsum
import pytest

from tc_optimize.contraction.network import Tree
from tc_optimize.contraction.search import default_tree
from tc_optimize.probes.harness.protocol import ContractionFacts
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.rewriters.rule import Proposal
from tc_optimize.rewriters.rules.contraction import _tree_file, contractor, saved_tree
from tc_optimize.rewriters.runtime.trees import unsaved
from tc_optimize.rewriters.runtime.trees.execute import Contraction
from tc_optimize.rewriters.runtime.trees.file_format import Shape
from tc_optimize.skill.trees import attach_trees
from tc_optimize.skill.trees.attach_trees import TreeAttacher
from tc_optimize.skill.trees.capture_networks import capture

from support import forked_trials
from support.rule_harness import Study, numbers_in, run_bare, script

PRELUDE = """\
import jax
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)


def show(values):
    print(*(f"{x:.12f}" for part in (np.real, np.imag) for x in np.ravel(part(values))))


def ladder(angle, n=4, kind=tc.Circuit):
    c = kind(n)
    for layer in range(3):
        for q in range(n):
            c.ry(q, theta=0.3 + q + layer)
        for q in range(n):
            c.cz(q, (q + 1) % n)
    c.rzz(0, 2, theta=angle)
    c.rxx(1, 3, theta=angle)
    return c
"""
EAGER = """
def every_kind(angle):
    c = ladder(angle, 5)
    for name in "cnot cy swap iswap ox".split():
        getattr(c, name)(4, 1)
        c.h(1)
    for name in "ryy crx crz cphase iswap".split():
        getattr(c, name)(0, 3, theta=angle + 0.5j)
        c.r(0, theta=0.2, alpha=angle, phi=1.0)
    c.toffoli(0, 1, 2)
    c.exp1(2, 3, theta=angle, unitary=tc.gates._yy_matrix)
    c.exp(0, 4, theta=0.001, unitary=-40j * (tc.gates._xx_matrix + tc.gates._zz_matrix))
    c.any(1, 2, unitary=np.diag([1, 1j, -1, 0.5])[[0, 2, 1, 3]])
    c.multicontrol(0, 1, 4, ctrl=[1, 0], unitary=tc.gates._x_matrix)
    c.post_select(2, keep=1)
    return c


for angle in (0.0, 0.7):
    show(every_kind(angle).state())
    show(every_kind(angle).amplitude("01101"))
    show(every_kind(angle).expectation_ps(x=[0], y=[3], reuse=False))
c = ladder(0.4)
show(c.inverse().matrix())
show(c.expectation_ps(y=[1], z=[0], enable_lightcone=True))
noisy = ladder(0.4, kind=tc.DMCircuit)
noisy.ryy(0, 1, theta=0.3)
noisy.amplitudedamping(1, gamma=0.2, p=1.0)
show(noisy.densitymatrix())
show(noisy.amplitude("0110"))


def loops(c, labels, rows):
    for count, label in enumerate(labels):
        show(c.amplitude(label))
        if count == 2:
            c.ry(0, theta=0.2)
    show([c.amplitude(rows[i]) for i in range(len(rows))])
    once = iter(labels)
    for label in once:
        show(c.amplitude(label))


def rebound(labels):
    for label in labels:
        c = ladder(0.1)
        show(c.amplitude(label))


labels = ["0000", "0110", "0110", "1011", "1111"]
loops(ladder(0.9), labels, np.eye(4, dtype=int))
rebound(labels)
"""
TRACED = """
jax.config.update("jax_num_cpu_devices", 3)
K = tc.set_backend("jax")


def loss(angle, bits):
    c = tc.Circuit(4)
    for a in range(4):
        c.any(a, unitary=np.array([[0.6, 0.8j], [0.8j, 0.6]]))
    for a in range(4):
        c.cz(a, (a + 1) % 4)
        c.h(a)
    c.rzz(0, 2, theta=angle)
    c.rxx(1, 3, theta=angle)
    return K.abs(c.amplitude(bits)) ** 4


step = K.jit(K.vvag(loss, vectorized_argnums=1))
for angle in (0.0, 0.3):
    values, gradient = jax.device_get(step(angle, np.eye(4, dtype=int)[:2]))
    show([*values, gradient])
"""


@pytest.fixture
def runner():
    with forked_trials.forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        yield runner


@pytest.fixture(scope="module")
def eager(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("eager"), saved_tree.RULE, EAGER, PRELUDE)


def trees_of(candidate):
    return _tree_file.read(candidate.script, candidate.files["run_trees.json"])


def captured(runner, folder, source):
    return capture(runner, Candidate.read(script(folder, PRELUDE + textwrap.dedent(source))), 100)


def assert_same(printed, study):
    np.testing.assert_allclose(numbers_in(printed), numbers_in(study.printed), rtol=0, atol=1e-10)


def test_the_trees_are_loaded_after_the_imports_and_loops_are_announced(eager):
    after = eager.found[0].candidate.source.decode()
    assert 'saved trees.\nuse_saved_trees("run_trees.json")\ntc.set_dtype' in after
    assert "    announce(c, labels)\n    for count, label in enumerate(labels):" in after
    assert "    announce(c, rows)\n    show([" in after
    assert "def rebound(labels):\n    for label" in after


def test_every_kind_of_gate_and_result_stays_the_same_with_any_slices_and_nothing_is_searched(eager, runner):
    attacher = TreeAttacher(None, 1.0)
    attached = attacher.attach(runner, eager.found[0].candidate, 100)
    assert_same(run_bare(attached, eager.folder / "bare"), eager)
    other = attacher.with_other_trees(runner, attached)
    assert any(tree.sliced for tree in trees_of(other).values())
    record, printed = forked_trials.observe(other)
    assert_same(printed, eager)
    assert (record.contractions.count, eager.record.contractions.count > 5) == (0, True)


def test_an_unknown_network_goes_to_the_scripts_own_contractor(runner, tmp_path):
    source = """
        def finder(*args, **options):
            print("searched")
            return opt_einsum.paths.greedy(*args, **options)

        import opt_einsum
        tc.set_contractor("custom", optimizer=finder)
        show(ladder(0.2, 4).amplitude("0101"))
        show(ladder(0.2, 5).amplitude("01010"))
    """
    study = Study(tmp_path, saved_tree.RULE, source, PRELUDE)
    network = capture(runner, study.original, 100).networks[0].network
    study = study.under(saved_tree.with_trees(saved_tree.RULE, {network: default_tree(network)}))
    printed = run_bare(study.found[0].candidate, tmp_path / "bare")
    assert_same(printed, study)
    assert ["searched" in line for line in printed.splitlines()] == [False, True, False]


def test_sliced_gradients_of_a_nonlinear_loss_in_a_batch_over_three_devices(runner, tmp_path):
    study = Study(tmp_path, saved_tree.RULE, TRACED, PRELUDE)
    (found,) = capture(runner, study.original, 100).networks
    assert (found.traced, found.gradient, found.copies) == (True, True, 2 * 3)
    tree = Tree(default_tree(found.network).steps, (0, 1))
    study = study.under(saved_tree.with_trees(saved_tree.RULE, {found.network: tree}))
    attached = TreeAttacher(None, 1.0).attach(runner, study.found[0].candidate, 100)
    assert trees_of(attached) == {found.network: tree}
    proof = b'print("shard_map" in str(jax.make_jaxpr(loss)(0.1, np.zeros(4, int))))\n'
    printed = run_bare(dataclasses.replace(attached, source=attached.source + proof), tmp_path / "bare")
    assert_same(printed, study)
    assert printed.endswith("True\n")


WIDE = """
def grid(angle, n=9):
    c = tc.Circuit(n * n)
    for layer in range(3):
        c.rx(range(n * n), theta=angle)
        for q in range(n * n - n):
            c.rzz(q, q + 1, theta=angle)
            c.cnot(q, q + n)
    return c

for angle, bit in [(0.0, "0"), (0.4, "1")]:
    print(grid(angle).amplitude(bit * 81))
"""


def test_a_network_too_large_to_run_is_captured_once_whatever_its_angles_and_bits(runner, tmp_path):
    result = captured(runner, tmp_path, WIDE)
    (found,) = result.networks
    assert (found.calls, found.line, result.caveat) == (2, PRELUDE.count("\n") + 12, "")
    assert len(found.network.inputs) < len(found.raw.inputs) * 0.8
    assert max(map(len, found.network.inputs)) == 3
    assert any(sum(index in term for term in found.network.inputs) > 2 for index in range(len(found.network.sizes)))
    record, _ = forked_trials.observe(Candidate.read(tmp_path / "run.py"))
    assert record.ending == "memory"
    assert record.contractions.width > 40


def test_a_network_that_is_drawn_anew_in_each_run_gains_nothing_in_trials(runner, tmp_path):
    source = """
        import random
        c = ladder(0.3, 8)
        for _ in range(12):
            c.iswap(*random.sample(range(8), 2), theta=0.3)
        show(c.amplitude("0" * 8))
    """
    study = Study(tmp_path, saved_tree.RULE, source, PRELUDE)
    record, _ = forked_trials.observe(TreeAttacher(None, 1.0).attach(runner, study.found[0].candidate, 100))
    assert record.contractions.count == 1


def test_a_limit_on_memory_slices_even_a_tree_that_was_given(runner, tmp_path, monkeypatch):
    study = Study(tmp_path, saved_tree.RULE, 'show(ladder(0.3, 8).amplitude("0" * 8))', PRELUDE)
    network = capture(runner, study.original, 100).networks[0].network
    study = study.under(saved_tree.with_trees(saved_tree.RULE, {network: default_tree(network)}))
    monkeypatch.setattr(attach_trees, "SEARCH_FRACTION", 0)
    attached = TreeAttacher(4 * 6 * 16 * 4, 1.0).attach(runner, study.found[0].candidate, 100)
    assert trees_of(attached)[network].sliced
    assert_same(run_bare(attached, tmp_path / "bare"), study)


def test_one_line_sets_a_path_finder_where_wide_networks_keep_changing(tmp_path):
    study = Study(tmp_path, contractor.RULE, 'show(ladder(0.3).amplitude("0000"))', PRELUDE)
    assert not study.found
    study.record.contractions = ContractionFacts(count=500, distinct=500, width=25)
    assert "keep changing" in study.under(saved_tree.RULE).found[0].reason
    proposals = [x for x in study.under(contractor.RULE).found if isinstance(x, Proposal)]
    assert "ReusableHyperOptimizer" in proposals[-1].candidate.source.decode()
    for proposal in (x for x in proposals if x.variant != "omeco"):  # which only searches longer
        assert not proposal.files
        assert_same(run_bare(proposal.candidate, tmp_path / proposal.variant), study)
    own = Study(tmp_path, contractor.RULE, candidate=proposals[0].candidate)
    assert not contractor.find(own.program)


def test_the_limit_on_memory_holds_for_a_network_without_a_tree(runner, tmp_path):
    source = """
        import os
        qubits = 10 if os.getcwd().endswith("wider") else 8
        show(ladder(0.3, qubits).amplitude("0" * qubits))
    """
    study = Study(tmp_path, saved_tree.RULE, source, PRELUDE)
    attached = TreeAttacher(2000, 1.0).attach(runner, study.found[0].candidate, 100)
    spied = (
        attached.source
        + b"""
from tc_runtime.trees import contractor
print(contractor._unsaved_order.cache_info().currsize)
"""
    )
    printed = run_bare(dataclasses.replace(attached, source=spied), tmp_path / "wider")
    expected = run_bare(study.original, tmp_path / "original wider")
    np.testing.assert_allclose(numbers_in(printed), [*numbers_in(expected), 1], atol=1e-10)


def test_an_unsaved_tree_is_sliced_to_fit_or_refused():
    edges = list(itertools.combinations(range(6), 2))
    inputs = tuple(tuple(at for at, edge in enumerate(edges) if node in edge) for node in range(6))
    shape, tensors = Shape(inputs, (), (2,) * len(edges)), np.random.default_rng(0).normal(size=[6] + [2] * 5)
    limit = 4 * unsaved.LARGEST_COPIES * 8 * 32
    contraction = Contraction(*shape, *unsaved.order_within(shape, limit, 8, False, opt_einsum.paths.greedy))
    assert contraction.sliced and contraction.largest <= 32
    expected = np.einsum(*itertools.chain(*zip(tensors, inputs, strict=True)), ())
    assert contraction.on_numpy(list(tensors)) == pytest.approx(expected)
    with pytest.raises(MemoryError, match="max_memory"):
        unsaved.order_within(Shape(((0,), (1,)), (0, 1), (64, 64)), limit, 8, False, opt_einsum.paths.greedy)
