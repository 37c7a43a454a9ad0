"""A script that is too large as written."""

import ast
from unittest import mock

import pytest

import tc_optimize
from tc_optimize.probes.timing.ab_test import Timing
from tc_optimize.rewriters.editing import bundle_runtime, patch
from tc_optimize.rewriters.editing.patch import Patch
from tc_optimize.rewriters.profile_view import EstimatedSaving
from tc_optimize.rewriters.rule import Proposal, Rule
from tc_optimize.rewriters.rules.contraction import _tree_file
from tc_optimize.skill import api

from support.forked_trials import forked_trials
from support.rule_harness import script

SOURCE = """\
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
layers = 24
wasteful = True
if wasteful and layers > 5:
    np.ones(2**50)
c = tc.Circuit(2)
for layer in range(layers):
    c.rx(0, theta=0.1)
print(c.expectation_ps(z=[0]).real)
"""


def optimize(folder, *replacements, saved=0.9, **options):
    """With a rule that makes these replacements, and a memory figure that is looked up and not measured."""

    def rewrite(place, evidence):
        patch = Patch(evidence.program, place)
        for node in evidence.program.own(ast.expr):
            for old, new in replacements:
                if ast.unparse(node) == old:
                    patch.replace(node, new.format(gates=evidence.record.circuits.gates))
        return [Proposal.of(patch, place, "less waste", "# unused", EstimatedSaving(memory=0.9))]

    def timing(trial):
        return Timing(1, 0, 1, 1e9 * (1 - saved * (b"wasteful = True" not in (trial.folder / "source").read_bytes())))

    rule = Rule("jit", "", "", lambda x: [c for c in x.own(ast.Constant) if c.value is True], rewrite, needs_jax=False)
    with (
        forked_trials(),
        mock.patch.object(api, "chosen_rules", lambda *_: [rule]),
        mock.patch.object(Timing, "of", timing),
    ):
        return tc_optimize.optimize(script(folder, SOURCE), **options)


def test_it_is_verified_at_two_sizes_and_run_at_the_real_one(tmp_path):
    result = optimize(tmp_path, ("True", "False"))
    assert (result.verdict, result.objective, result.projected, result.confirmed) == ("equal", "memory", True, False)
    checks = [(check.setting, check.verified) for check in result.sizes]
    assert checks[0] == ("layers = 3", True)
    assert checks[1:] in ([(f"layers = {layers}", True), ("layers = 24", False)] for layers in (4, 5))
    assert (tmp_path / "run_optimized.py").read_text().startswith(SOURCE.replace("True", "False"))
    assert "| layers = 24 | does not finish |" in (tmp_path / "run_report.md").read_text()


def test_a_saving_that_shows_only_at_the_real_size_is_kept_and_claims_no_speed(tmp_path):
    result = optimize(tmp_path, ("True", "False"), saved=0)
    assert (result.verdict, result.faster) == ("equal", False)
    assert [attempt.outcome for attempt in result.attempts] == ["kept"]
    assert [check.verified for check in result.sizes] == [True, True, False]
    assert (tmp_path / "run_optimized.py").read_text().startswith(SOURCE.replace("True", "False"))


def test_finishing_at_the_real_size_does_not_excuse_other_results(tmp_path):
    result = optimize(tmp_path, ("True", "False"), ("0.1", "0.2"), saved=0)
    assert (result.verdict, result.optimized) == ("unverified", None)


@pytest.mark.parametrize(
    ("replacements", "says"),
    [
        ([("True", "False"), ("range(layers)", "range({gates})")], "At layers = 3, the best version is different"),
        ([("True", "1")], "does not finish at the real size"),
    ],
)
def test_a_version_that_holds_at_one_size_only_is_not_delivered(tmp_path, replacements, says):
    result = optimize(tmp_path, *replacements)
    assert (result.verdict, result.optimized) == ("unverified", None)
    assert says in result.reason
    assert not (tmp_path / "run_optimized.py").exists()


def test_a_variant_that_a_spec_forbids_gets_no_run_at_the_real_size(tmp_path):
    (spec := tmp_path / "spec.toml").write_text('version = 1\n[[tuning]]\nforbid = ["jit:default"]\n')
    result = optimize(tmp_path, ("True", "False"), saved=0, spec=spec)
    assert (result.verdict, result.optimized, result.attempts) == ("unverified", None, [])


WIDE = """\
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
n = 14
if n > 10 and "use_saved_trees" not in globals():
    np.ones(2**50)
c = tc.Circuit(n)
for shift in (1, 2, 3):
    c.ry(range(n), theta=0.3 * shift)
    c.cz(range(n - shift), range(shift, n))
print(c.amplitude("0" * n))
"""


@pytest.mark.parametrize("slices_are_wrong", [False, True])
def test_the_trees_of_the_real_size_are_checked_against_others(tmp_path, monkeypatch, slices_are_wrong):
    def runtime_files():
        files = bundle_runtime.runtime_files()
        return {name: text.replace(b"range(self.slices))", b"range(1))") for name, text in files.items()}

    if slices_are_wrong:
        monkeypatch.setattr(patch, "runtime_files", runtime_files)
    with forked_trials():
        result = tc_optimize.optimize(script(tmp_path, WIDE), only=["saved_tree"])
    if slices_are_wrong:
        assert (result.optimized, "a second tree is different" in result.reason) == (None, True)
    else:
        assert [check.second_tree for check in result.sizes] == [False, False, True]
        assert len(_tree_file.read(tmp_path / "run_trees.json")) == 1
        assert "a second tree agrees" in (tmp_path / "run_report.md").read_text()
