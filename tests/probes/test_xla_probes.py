"""The probes, on real trials of scripts that need only JAX. The profile that calls for each is made up."""

import dataclasses
import json
import math
from pathlib import Path
from types import SimpleNamespace

import jinja2
import pytest

from tc_optimize.probes.errors import Skipped
from tc_optimize.probes.harness.protocol import PHASES, CallFacts, Fusion, Site
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.budget import Budget
from tc_optimize.probes.running.executor import Executor
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.timing.ab_test import Stopwatch, Timing
from tc_optimize.probes.verification.verdict import Verification
from tc_optimize.probes.xla import autotuning, compilation_cache
from tc_optimize.skill.output import formatting, xla_findings
from tc_optimize.skill.versions import Version

from support.rule_harness import script

CHAIN = """\
import os
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax

@jax.jit
def chain(x):
    for k in range(120):
        x = x * (0.5 - x) + 0.001 * k
    return x

print(chain(0.1))
"""
COUNT_HITS = """\
import jax
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
jax.jit(lambda x: x + 1)(1.0)
print("hits", sum(event.endswith("cache_hits") for event in events))
"""


@pytest.fixture(scope="module")
def runner():
    with Runner.open([], 3000, allow_network=False) as opened:
        yield opened


def observed(runner, folder, source):
    candidate = Candidate.read(script(folder, source))
    return Version(candidate, runner.run(Job(candidate, 100, {"observe": True}))[0], Verification("equal"))


@pytest.fixture(scope="module")
def chain(runner, tmp_path_factory):
    return observed(runner, tmp_path_factory.mktemp("chain"), CHAIN)


def as_if(version, compiling=100.0, **fields):
    phases = dict.fromkeys(PHASES, 0.0) | {"compile": compiling}
    record = dataclasses.replace(version.trial.record, phases=phases, seconds=100.0, **fields)
    return dataclasses.replace(version, trial=dataclasses.replace(version.trial, record=record, seconds=100.0))


def stopwatch_of(runner, version):
    stopwatch = Stopwatch(runner, lambda _: [], math.inf)
    stopwatch.pool(version.candidate).append(Timing.of(version.trial))
    return stopwatch


def report(findings):
    loader = jinja2.FileSystemLoader(Path(xla_findings.__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters |= {"text": str, "duration": formatting.duration, "size": formatting.size}
    json.dumps(dataclasses.asdict(findings))
    return templates.get_template("xla.md.jinja").render(result=SimpleNamespace(xla=findings, optimized=None))


def test_nothing_runs_where_the_profile_calls_for_nothing(runner, chain):
    version, count = as_if(chain, compiling=1.0, devices="1 x cpu"), runner.executor.count
    findings = xla_findings.examine(runner, version, version, stopwatch_of(runner, version), print)
    assert runner.executor.count == count
    assert "it needs a GPU, and the script ran on 1 x cpu" in report(findings)
    assert sorted(findings.skipped) == ["GPU autotuning", "fusion", "rerun"]
    assert list(xla_findings.summary(findings)) == []


def test_nothing_runs_without_time(tmp_path, chain):
    runner, version = Runner(Executor(tmp_path, Budget(50), False), []), as_if(chain)
    findings = xla_findings.examine(runner, version, version, stopwatch_of(runner, version), print)
    assert (runner.executor.count, findings.skipped["rerun"]) == (0, "the budget has no time left for it")


def test_a_compile_that_never_ended_is_dumped_and_confirmed(runner, chain):
    version = as_if(chain, ending="deadline", message="in compile, at run.py, line 11")
    findings = xla_findings.examine(runner, version, version, None, print)
    (fused,) = findings.fusion.fusions
    assert (fused.program, fused.is_root, fused.lines) == ("jit_chain", True, [Site("run.py", 8)])
    assert findings.unfused.confirms
    assert "| run.py:8 |" in report(findings)
    assert "run.py:8" in next(xla_findings.summary(findings))


def test_a_cured_fusion_costs_no_run(runner, chain):
    found = [Fusion("jit_chain", "fusion", 900, True, [Site("run.py", 8)])]
    count = runner.executor.count
    findings = xla_findings.examine(runner, as_if(chain, fusions=found), as_if(chain, compiling=1.0), None, print)
    assert (findings.cured, findings.unfused, runner.executor.count) == (True, None, count)
    assert "no oversized fusion" in report(findings)


def test_each_device_is_measured_at_each_stage(runner, chain):
    call = CallFacts(Site("run.py", 11, 6, 11, 16), "chain", jitted=True, direct_calls=1)
    version = as_if(chain, devices="2 x NVIDIA H100", calls=[call])
    measured = autotuning.measure(runner, version.candidate, version.trial)
    for stages in (measured.default, measured.off):
        assert [x.stage for x in stages[::2]] == ["compile", "first run", "steady state", "caches cleared"]
        assert len({x.device for x in stages}) == 2
    assert report(xla_findings.XlaFindings(autotuning=measured)).count("| off |") == 8


def test_a_rerun_is_measured_with_a_filled_cache(runner, chain):
    version = as_if(chain)
    measured = compilation_cache.measure(stopwatch_of(runner, version), version.candidate, version.trial)
    assert measured.cache_bytes > 0
    assert 'export JAX_COMPILATION_CACHE_DIR="$HOME' in report(xla_findings.XlaFindings(rerun=measured))


def test_a_rerun_hits_the_cache_and_must_give_the_same_results(runner, tmp_path):
    version = as_if(observed(runner, tmp_path, COUNT_HITS))
    with pytest.raises(Skipped, match=r"with a warm cache.*0 in the original and 1 in the"):
        compilation_cache.measure(stopwatch_of(runner, version), version.candidate, version.trial)
