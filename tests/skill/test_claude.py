"""`--claude` as a whole: the real SDK, a loopback server and real trials. Only the timings are looked up."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import tc_optimize
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running import executor
from tc_optimize.probes.timing.ab_test import Stopwatch, Timing
from tc_optimize.skill.search import judge

from support.fake_anthropic import KEY, edit, reply, serving
from support.forked_trials import forked_trials
from support.rule_harness import numbers_in, run_bare, script

SOURCE = """\
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
field = 0.5


def polarization(angle):
    c = tc.Circuit(1)
    for _ in range(4):
        c.rx(0, theta=angle * field)
    return c.expectation_ps(z=[0]).real


for repeat in range(3):
    value = polarization(0.3)
print(value)
"""
LOOP = "    for _ in range(4):\n        c.rx(0, theta=angle * field)\n"


def one_gate(theta, summary):
    return edit((LOOP, f"    c.rx(0, theta={theta})\n"), summary=summary)


# By name: the call, its outcome, and some words of the reason.
PROPOSALS = {
    "wrong": (one_gate("4.0001 * angle * field", "wrong"), "different", "rounding explains"),
    "slower": (edit(("    return c.", "    c.i(0)  # slower\n    return c."), summary="slower"), "reverted", "worse"),
    "right for one argument": (one_gate("1.2 * field", "argument"), "different", "on perturbed inputs"),
    "right for one setting": (one_gate("2 * angle", "setting"), "different", "with other values"),
    "written in": (edit(("polarization(0.3)", "np.cos(1.2 * field)"), summary="written"), "unverified", "written in"),
    "memoised": (edit(("def pol", "import functools\n@functools.cache\ndef pol"), summary="memo"), "refused", "memo"),
    "fewer iterations": (
        edit(("range(3)", "range(1)"), summary="iterations"),
        "refused",
        "makes 1 iterations, and made 3",
    ),
    "good": (one_gate("4 * angle * field", "Four rotations | <b>become</b> one"), "kept", "10.00x"),
}


def looked_up(stopwatch, candidate, *_, **__):
    seconds = 100.0 if b"# slower" in candidate.source else 1.0 if b"by Claude" in candidate.source else 10.0
    stopwatch.walls[candidate] = 1.0
    return Timing(seconds, 0.0, seconds, 1e8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, started = tmp_path_factory.mktemp("claude"), []
    with (
        serving(folder / "home") as server,
        forked_trials(),
        mock.patch.object(Stopwatch, "time", looked_up),
        mock.patch.object(judge, "LOST_AFTER", 1000),
    ):
        fork = executor.Child

        def noted(job, plan, environment, python):
            started.append((job.candidate.source, plan, environment))
            return fork(job, plan, environment, python)

        server.replies += [reply(call) for call, _, _ in PROPOSALS.values()]
        with mock.patch.object(executor, "Child", noted), mock.patch.dict("os.environ", CLOUD_TOKEN="made up"):
            result = tc_optimize.optimize(
                script(folder, SOURCE), budget=3000, only=["jit"], allow_network=True, claude=True
            )
    return SimpleNamespace(result=result, folder=folder, requests=server.requests, started=started)


@pytest.mark.parametrize("name", PROPOSALS)
def test_each_proposal_gets_its_verdict_and_claude_is_told(run, name):
    at, (_, outcome, says) = list(PROPOSALS).index(name), PROPOSALS[name]
    attempt = run.result.attempts[at]
    assert (attempt.hypothesis.rule, attempt.outcome) == ("claude", outcome), attempt.reason
    assert says in attempt.reason
    told = json.loads(run.requests[at + 1]["messages"][-1]["content"][0]["content"].splitlines()[1])
    assert (told["outcome"], told["reason"]) == (outcome, attempt.reason)


def test_the_good_one_is_delivered_and_credited(run):
    result = run.result
    assert (result.verdict, result.faster, result.confirmed) == ("equal", True, True)
    original, optimized = (Candidate.read(Path(path)) for path in (result.script, result.optimized))
    before, after = (numbers_in(run_bare(candidate, run.folder / "bare")) for candidate in (original, optimized))
    assert after == pytest.approx(before, rel=1e-12)
    assert b"one.\n# Measured gain: " in optimized.source
    report = Path(result.report).read_text()
    assert r"Four rotations \| \<b\>become\</b\> one (proposed by Claude)" in report
    assert "19,620 tokens" in report
    assert dataclasses.asdict(result)["claude"]["tokens"]["output"] == 450


def test_proposals_run_confined_to_the_end(run):
    proposed = [(plan, environment) for source, plan, environment in run.started if b"by Claude" in source]
    assert proposed and "CLOUD_TOKEN" in run.started[0][2]
    for plan, environment in proposed:
        assert not plan.allow_network
        assert environment["HOME"].startswith(plan.scratch)
        assert "CLOUD_TOKEN" not in environment and KEY not in environment.values()
    assert not any(b"functools" in source for source, _, _ in run.started)


def test_without_the_flag_nothing_is_sent(tmp_path):
    with serving(tmp_path / "home") as server, forked_trials():
        assert tc_optimize.optimize(script(tmp_path, SOURCE), budget=3000, only=["jit"]).claude is None
        words = [sys.executable, "-m", "tc_optimize", "run.py", "--claude-rounds", "3"]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "needs --claude" in done.stderr, server.requests) == (2, True, [])
