"""What the search keeps when a rule needs the runtime, with timings that are looked up and not measured."""

import ast

import pytest

from tc_optimize.probes.harness.protocol import PHASES, CircuitFacts, Record
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.trial import Trial
from tc_optimize.probes.timing.ab_test import Goal
from tc_optimize.probes.verification.verdict import Verification
from tc_optimize.probes.verification.verifier import Verifier
from tc_optimize.rewriters.editing.patch import Patch
from tc_optimize.rewriters.profile_view import EstimatedSaving
from tc_optimize.rewriters.rule import Proposal, Rule
from tc_optimize.skill.search.judge import Judge
from tc_optimize.skill.search.pipeline import run_loop
from tc_optimize.skill.search.state import Search
from tc_optimize.skill.versions import Version

from support.fake_runner import fake_runner


def rule(name, stake, files=(), staging=0.0, **settings):
    def rewrite(place, evidence):
        patch = Patch(evidence.program, place)
        patch.replace(place, repr(name))
        patch.files |= dict.fromkeys(files, b"")
        return [Proposal.of(patch, place, name, "# unused", EstimatedSaving(staging, stake))]

    def find(program):
        return [node for node in program.own(ast.Constant) if node.value == "slow"]

    return Rule(name, "", "", find, rewrite, needs_jax=False, **settings)


@pytest.mark.parametrize(
    ("phase", "profiled", "timed", "after", "runs"),
    [
        ("compile", 100, 100, 10, 0),
        ("compile", 30, 30, 3, 1),
        ("steady execution", 100, 100, 10, 1),
        ("steady execution", 100, 150, 10, 2),
        ("steady execution", 100, 100, 45, 2),
    ],
)
def test_the_original_is_timed_only_as_often_as_the_result_needs(
    tmp_path, monkeypatch, phase, profiled, timed, after, runs
):
    def trial(seconds):
        phases = dict.fromkeys(PHASES, 0.0) | {phase: seconds}
        return Trial(Record(seconds=seconds, phases=phases, circuits=CircuitFacts(backend="jax")), seconds, 1, tmp_path)

    def run(candidate):
        started.append(candidate)
        return trial(timed if candidate == original else after)

    monkeypatch.setattr(Verifier, "verify", lambda *_: (Verification("equal"), trial(after)))
    started, original = [], Candidate(tmp_path / "run.py", b"'slow'\n")
    runner = fake_runner(run)
    judge = Judge(runner, Version(original, trial(profiled), Verification("equal")), Goal(), None)
    search = Search(judge, [rule("plain", 0, staging=90) if phase == "compile" else rule("plain", 90)], Goal(), print)
    run_loop(search)
    assert search.confirmation.gain.estimate == pytest.approx(timed / after)
    assert started.count(original) == runs


@pytest.mark.parametrize(
    ("plain_seconds", "plain_verdict", "plain_files", "kept"),
    [
        (20, "equal", [], "priced"),
        (12.9, "equal", [], "plain"),
        (12.9, "equal", ["tc_runtime/solver.py"], "priced"),
        (10, "equal", ["tc_runtime/solver.py"], "priced"),
        (7, "equal", ["tc_runtime/solver.py"], "plain"),
        (11, "different", [], "priced"),
    ],
)
def test_a_rule_that_needs_the_runtime_must_be_well_ahead(
    tmp_path, monkeypatch, plain_seconds, plain_verdict, plain_files, kept
):
    def trial(candidate):
        seconds = {"slow": 100, "priced": 10, "plain": plain_seconds}[ast.literal_eval(candidate.source.decode())]
        phases = dict.fromkeys(PHASES, 0.0) | {"steady execution": seconds}
        return Trial(Record(seconds=seconds, phases=phases, circuits=CircuitFacts(backend="jax")), seconds, 1, tmp_path)

    def verify(_, candidate):
        return Verification(plain_verdict if b"plain" in candidate.source else "equal"), trial(candidate)

    monkeypatch.setattr(Verifier, "verify", verify)
    runner = fake_runner(trial)
    original = Candidate(tmp_path / "run.py", b"'slow'\n")
    judge = Judge(runner, Version(original, trial(original), Verification("equal")), Goal(), None)
    search = Search(judge, [rule("priced", 90, least_advantage=1.3), rule("plain", 80, plain_files)], Goal(), print)
    run_loop(search)
    assert [x.hypothesis.rule for x in search.attempts if x.outcome == "kept"] == [kept]
    assert kept.encode() in search.delivered.source
    assert search.alternative.measurement.gain.estimate == pytest.approx(plain_seconds / 10)


@pytest.mark.parametrize(("cut", "seconds", "is_sought"), [(False, 10, True), (True, 10, False), (True, 50, True)])
def test_no_alternative_is_sought_for_a_clear_gain_in_a_long_job(tmp_path, monkeypatch, cut, seconds, is_sought):
    def trial(candidate):
        own = 100 if b"slow" in candidate.source else seconds
        phases = dict.fromkeys(PHASES, 0.0) | {"steady execution": own}
        return Trial(
            Record(seconds=own, phases=phases, cut=cut, circuits=CircuitFacts(backend="jax")), own, 1, tmp_path
        )

    monkeypatch.setattr(Verifier, "verify", lambda _, candidate: (Verification("equal"), trial(candidate)))
    original = Candidate(tmp_path / "run.py", b"'slow'\n")
    judge = Judge(fake_runner(trial), Version(original, trial(original), Verification("equal")), Goal(), None)
    search = Search(judge, [rule("priced", 95, least_advantage=1.3), rule("plain", 90)], Goal(), print)
    run_loop(search)
    assert (search.alternative is not None) == is_sought
