"""Which flags are proposed, and where their line goes. Most profiles here are made up, so that no noise decides."""

import dataclasses
import os

import pytest

from tc_optimize.probes.harness.protocol import PHASES, CallFacts, CircuitFacts, Fusion, LineTime, Record, Site
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.xla import flags
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.profile_view import Evidence
from tc_optimize.rewriters.rules.jit.xla_flags import RULE
from tc_optimize.rewriters.snippets.xla_flag import add_xla_flag

from support.rule_harness import Study, numbers_in, run_bare, script

LEVEL = "--xla_backend_optimization_level=0"
SHOW = "print(__import__('os').environ['XLA_' + 'FLAGS'])\n"  # in parts, so that it is no setting


def profile(compiling=10.0, steady=0.0, **fields):
    phases = dict.fromkeys(PHASES, 0.0) | {"compile": compiling, "steady execution": steady}
    common = {"seconds": compiling + steady, "phases": phases, "circuits": CircuitFacts(backend="jax")}
    return Record(**common | {"devices": "1 x cpu"} | fields)


def found(folder, source, record=None):
    candidate = source if isinstance(source, Candidate) else Candidate.read(script(folder, source))
    return list(RULE.propose(Evidence(Program(candidate), record or profile())))


@pytest.fixture(autouse=True)
def plain_machine(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)


def test_an_unknown_flag_is_told_from_a_known_one():
    assert flags.is_supported(LEVEL, Record())
    assert not flags.is_supported("--xla_no_such_flag=1", Record())


@pytest.mark.parametrize(
    ("record", "variants"),
    [
        (profile(), ["level 0"]),
        (profile(fusions=[Fusion("jit_f", "fusion", 900, True, [])]), ["no fusion", "level 0"]),
        (profile(steady=5.0), []),
        (profile(steady=0.1, skipped_seconds=100.0, cut=True), []),
        (profile(steady=3.0, devices="1 x NVIDIA H100"), ["no autotuning", "parallel LLVM"]),
        (profile(circuits=CircuitFacts(backend="numpy")), []),
    ],
)
def test_only_supported_flags_that_can_win_are_proposed(tmp_path, monkeypatch, record, variants):
    monkeypatch.setattr(
        "tc_optimize.rewriters.rules.jit.xla_flags.is_supported", lambda flag, _: "llvm_module" not in flag
    )
    assert [proposal.variant for proposal in found(tmp_path, "import numpy\n", record)] == variants


@pytest.mark.parametrize(
    ("source", "own"),
    [
        ('"""Doc."""\nfrom __future__ import annotations\nimport sys\nimport numpy\n', []),
        ("import os as system\nsystem.environ['XLA_FLAGS'] = '--own'\nimport numpy\n", ["--own"]),
        ("import numpy\nfrom os import environ\nenviron.setdefault('XLA_FLAGS', '--own')\n", ["--own"]),
        ("import os\nif os.name == 'other':\n    os.environ['XLA_FLAGS'] = '--own'\nimport numpy\n", []),
        ("import os\ndef main():\n    os.environ.update(XLA_FLAGS='--own')\n    import numpy\nmain()\n", ["--own"]),
    ],
)
def test_the_flag_takes_effect_and_the_scripts_own_are_kept(tmp_path, source, own):
    (proposal,) = found(tmp_path, source + SHOW)
    assert run_bare(proposal.candidate, tmp_path / "bare").split() == [LEVEL, *own]
    assert found(tmp_path, proposal.candidate) == []


def test_the_line_precedes_the_libraries_and_the_work(tmp_path):
    (proposal,) = found(tmp_path, "import sys\nimport model\nimport jax\n")
    assert proposal.candidate.source.index(b"XLA_FLAGS") < proposal.candidate.source.index(b"import model")
    source = "import os\nimport jax\nif __name__ == '__main__':\n    os.environ['XLA_FLAGS'] = '--own'\n    work()\n"
    (proposal,) = found(tmp_path, source, profile(calls=[CallFacts(Site("run.py", 5, 4, 5, 10), "work")]))
    assert proposal.candidate.source.index(LEVEL.encode()) < proposal.candidate.source.index(b"work()")


@pytest.mark.parametrize(
    ("source", "fields", "reason"),
    [
        ("import setup\n", {"modules": ["run.py", "setup.py"]}, "setup.py sets XLA_FLAGS itself"),
        ("import os, jax\nos.putenv('XLA_FLAGS', '--own')\n", {}, "through os.environ"),
        (
            "import os, jax\njax.numpy.ones(2)\nos.environ['XLA_FLAGS'] = '--own'\n",
            {"lines": [LineTime(Site("run.py", 2), "<module>", "compile", 0.1)]},
            "already read",
        ),
    ],
)
def test_what_is_declined(tmp_path, source, fields, reason):
    script(tmp_path, "import os\nos.environ.setdefault('XLA_FLAGS', '--own')\n", "setup.py")
    (obstacle,) = found(tmp_path, source, profile(**fields))
    assert reason in obstacle.reason


def test_a_flag_from_the_shell_is_not_proposed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=1")
    assert found(tmp_path, "import jax\n") == []


def test_an_oversized_fusion_is_traced_to_its_line_and_compiled_apart_with_the_same_numbers(tmp_path):
    source = """
        def turned(angles):
            c = tc.Circuit(1)
            for k in range(4):
                c.r(0, theta=angles[k, 0], alpha=angles[k, 1], phi=angles[k, 2])
            return K.real(c.expectation_ps(z=[0]))

        print(K.jit(K.grad(turned))(np.arange(12.0).reshape(4, 3)))
    """
    study = Study(tmp_path, RULE, source)
    (site, *_) = study.record.fusions[0].lines
    assert "c.r(" in study.program.source.lines[site.line - 1]
    record = dataclasses.replace(profile(), fusions=study.record.fusions)
    printed = run_bare(found(tmp_path, study.original, record)[0].candidate, tmp_path / "bare")
    assert numbers_in(printed) == pytest.approx(numbers_in(study.printed), abs=1e-8)


@pytest.mark.parametrize(("flag", "is_set"), [(LEVEL, True), ("--xla_no_such_flag=1", False)])
def test_another_version_gets_the_flag_only_if_it_knows_it(monkeypatch, capsys, flag, is_set):
    monkeypatch.setenv("XLA_FLAGS", "--own")
    add_xla_flag(flag, known_to="0.0.1")
    assert os.environ["XLA_FLAGS"].split() == ([flag, "--own"] if is_set else ["--own"])
    assert ("does not know" in capsys.readouterr().err) != is_set
