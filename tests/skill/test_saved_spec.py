"""Saving a search and repeating it, with real trials and verdicts."""

import dataclasses
from unittest import mock

import pytest
from skill.test_spec_search import RULES, seconds_of
from skill.test_specs import linked, spec

import tc_optimize
from tc_optimize.contraction.network import Network, Tree
from tc_optimize.contraction.search import default_tree
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.executor import Executor
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.timing.ab_test import Timing
from tc_optimize.rewriters.rules.contraction import _tree_file, saved_tree
from tc_optimize.skill import api
from tc_optimize.skill.trees.capture_networks import capture

from support.forked_trials import forked_trials
from support.rule_harness import script

REAL = """\
import tensorcircuit as tc

tc.set_dtype("complex128")
costs = '100 s', '60 s'
c = tc.Circuit(2)
c.rx(0, theta=float(open(__file__ + ".angle").read()))
print(c.expectation_ps(z=[0]).real)
"""
RING = """\
c = tc.Circuit(4)
for _ in range(7):
    c.ry(range(4), theta=0.4)
    c.cz(range(4), [1, 2, 3, 0])
c.rxx(1, 3, theta=0.3)
print(c.amplitude("0101"))"""


class Lab:
    """Real trials and verdicts, of a script whose time is written in it."""

    def __init__(self, folder):
        self.folder, self.script = folder, script(folder, REAL)
        self.spec = folder / "tc-optimize.toml"
        self.set_angle(0.3)

    def set_angle(self, angle):
        (self.folder / "run.py.angle").write_text(str(angle))

    def optimize(self, rules=RULES, **options):
        def timing(trial):
            source = (trial.folder / "source").read_bytes()
            seconds = seconds_of(source) / (1 + (b"use_saved_trees" in source))
            return Timing(seconds, 0, seconds, 1)

        def start(runner, job, sharing):
            kind = "observed" if job.settings.get("observe") else "timed"
            self.runs.append((kind, seconds_of(job.candidate.source)))
            return real_start(runner, job, sharing)

        self.runs, real_start = [], Executor._start
        with (
            forked_trials(),
            mock.patch.object(api, "chosen_rules", lambda *_: rules),
            mock.patch.object(Timing, "of", timing),
            mock.patch.object(Executor, "_start", start),
            mock.patch("tc_optimize.rewriters.profile_view.Evidence.fraction_saved", lambda _, x, goal: x.steady / 100),
        ):
            return tc_optimize.optimize(self.script, **options)


def test_a_saved_search_is_repeated_with_one_run_of_the_original(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    lab, given = Lab(tmp_path), spec(tmp_path / "a|b.toml", 'forbid = ["pauli_sum:coo", "vmap"]')
    first = lab.optimize(spec=given, save_spec=lab.spec)
    assert (first.specs.saved_to, first.specs.repeated) == (str(lab.spec), False)

    second = lab.optimize(spec=given)
    assert (second.verdict, second.speedup, second.confirmed) == ("equal", pytest.approx(first.speedup), True)
    assert sorted(lab.runs) == [("observed", 37), ("timed", 37), ("timed", 37), ("timed", 161)]
    assert second.verification == first.verification
    report = (tmp_path / "run_report.md").read_text().replace("\\", "")
    assert f"| forbid | pauli_sum:coo | {given}, entry 1 | left out |" in report
    assert f"| {lab.spec}, entry 1 | pauli_sum:mvp kept; jit kept |" in report
    assert "from the run that saved the winners" in report

    # With the old angle written in, the rule gives just the kept results. Those no longer count.
    def wrong(place, evidence):
        for found in RULES[1].rewrite(place, evidence):
            edit = dataclasses.replace(found.edits[0], text="'6 s'; open = lambda _: __import__('io').StringIO('0.3')")
            yield dataclasses.replace(found, edits=(edit,))

    lab.set_angle(0.4)
    third = lab.optimize([RULES[0], dataclasses.replace(RULES[1], rewrite=wrong)], spec=given)
    assert (third.verdict, third.specs.recalled, third.specs.repeated) == ("equal", False, False)
    assert third.specs.decisions[-1].effect == "pauli_sum:mvp kept; jit different"
    assert "StringIO" not in (tmp_path / "run_optimized.py").read_text()


def test_an_edited_script_is_searched_on_from_its_winners(tmp_path, monkeypatch):
    # A cache that cannot be written costs only time.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "run.py"))
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path))
    lab = Lab(tmp_path)
    lab.script.write_text(REAL.replace("'100 s', ", ""))
    lab.optimize(RULES[:2], save_spec=lab.spec)
    lab.script.write_text(REAL)
    result = lab.optimize(RULES[:2], save_spec=lab.spec)
    assert (result.verdict, result.specs.recalled, result.specs.repeated) == ("equal", False, False)
    assert [step.label for step in linked(lab.script).winners] == ["jit", "pauli_sum:coo"]


def test_a_bad_spec_is_refused_before_the_script_runs(tmp_path):
    lab = Lab(tmp_path)
    spec(lab.spec, 'forbid = ["magic"]')
    with pytest.raises(tc_optimize.UsageError, match="line 3"):
        lab.optimize()
    assert lab.runs == []


def test_a_pinned_tree_is_delivered_saved_and_used_in_another_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "clone").mkdir()
    ours, theirs = Lab(tmp_path), Lab(tmp_path / "clone")
    for lab in (ours, theirs):
        lab.script.write_text(REAL.replace("print(c.expectation_ps(z=[0]).real)", RING))
    with forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        network = capture(runner, Candidate.read(ours.script), 100).networks[0].network
    # No search would slice so small a network.
    pinned, usual = Tree(default_tree(network).steps, (0,)), default_tree(network)
    (tmp_path / "first.json").write_bytes(_tree_file.dumps({network: pinned}))
    (tmp_path / "second.json").write_bytes(_tree_file.dumps({network: usual}))
    given = spec(tmp_path / "given.toml", 'pin = ["first.json"]', 'order = ["second.json"]')

    first = ours.optimize([saved_tree.RULE], spec=given, save_spec=theirs.spec.with_name("saved.toml"))
    assert [x.effect for x in first.specs.decisions] == ["kept", "none of its trees was used"]
    second = theirs.optimize([saved_tree.RULE], spec=first.specs.saved_to)
    assert (second.verdict, second.specs.decisions[-1].effect) == ("equal", "saved_tree kept")
    assert [_tree_file.read(lab.folder / "run_trees.json") for lab in (ours, theirs)] == [{network: pinned}] * 2


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [(b'"version": 1', b'"version": 2', "version: 2 is newer"), (b"[[0,1]]", b"[[0,0]]", r"networks\[0\].steps\[0\]")],
)
def test_bad_trees_are_refused_before_the_script_runs(tmp_path, old, new, says):
    lab = Lab(tmp_path)
    spec(lab.spec, 'script = "other.py"\npin = ["missing.json"]', 'pin = ["bad.json"]')
    good = _tree_file.dumps({Network(((0,), (0,)), (), (2,)): Tree(((0, 1),), ())})
    (tmp_path / "bad.json").write_bytes(good.replace(old, new))
    with pytest.raises(tc_optimize.UsageError, match=f"tc-optimize.toml, entry 2: .*bad.json, {says}"):
        lab.optimize()
    assert lab.runs == []
