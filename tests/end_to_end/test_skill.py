"""The installed skill: its format, its commands and snippets, and the care for edited copies."""

import contextlib
import json
import re
import shlex
import signal
from pathlib import Path

import jsonschema
import pytest
import skills_ref

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.rewriters.registry import RULES
from tc_optimize.skill.assistant import background_run
from tc_optimize.skill.cli import background_worker, main
from tc_optimize.skill.schemas import schema_of

from support.forked_trials import forked_trials
from support.rule_harness import run_bare, script

CLAUDE, AGENTS = Path(".claude/skills/tc-optimize"), Path(".agents/skills/tc-optimize")
SCRIPT = """\
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")


def magnetisation(theta):
    c = tc.Circuit(3)
    c.rx(0, theta=theta)
    c.cnot(0, 1)
    return np.real(c.expectation_ps(z=[1]))


print(magnetisation(0.3))
"""
CLOSED_FORM = re.sub(r"(?s)    c = .*z=\[1\]\)\)", "    return np.cos(theta)", SCRIPT)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    handler = signal.getsignal(signal.SIGTERM)
    yield tmp_path / "project"
    signal.signal(signal.SIGTERM, handler)


def blocks(language):
    assert main.main(["install-skill"]) == 0
    pages = [CLAUDE / "SKILL.md", *sorted(CLAUDE.glob("references/*"))]
    return [block for page in pages for block in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))]


@pytest.mark.parametrize(
    ("words", "folders"),
    [
        ([], ["project" / AGENTS, "project" / CLAUDE]),
        (["--for", "codex,cursor"], ["project" / AGENTS]),
        (["--for", "claude", "--user"], ["home" / CLAUDE]),
    ],
)
def test_a_valid_skill_lands_where_each_host_looks(tmp_path, words, folders):
    assert main.main(["install-skill", *words]) == 0
    assert sorted(path.parent.relative_to(tmp_path) for path in tmp_path.rglob("SKILL.md")) == folders
    for folder in (tmp_path / folder for folder in folders):
        assert skills_ref.validate(folder) == []
        links = set(re.findall(r"\]\((.*?)\)", (folder / "SKILL.md").read_text("utf-8")))
        assert links == {f"references/{path.name}" for path in folder.glob("references/*")}
        listed = re.findall(r"(?m)^- `(\w+)`", (folder / "references/rules.md").read_text("utf-8"))
        assert listed == [rule.name for rule in RULES]


def test_an_edited_copy_stops_the_whole_installation(capsys):
    main.main(["install-skill", "--for", "codex"])
    page = AGENTS / "references/xla.md"
    page.write_bytes(page.read_bytes().replace(b"\n", b"\r\n"))
    assert main.main(["install-skill", "--for", "codex"]) == 0
    page.write_bytes(edited := b"Our cluster has GPUs.\n" + page.read_bytes())
    assert main.main(["install-skill"]) == 2
    assert "xla.md" in capsys.readouterr().err
    assert (page.read_bytes(), CLAUDE.exists()) == (edited, False)
    assert main.main(["install-skill", "--force"]) == 0
    assert page.read_bytes() != edited


def test_an_unknown_host_and_a_blocked_path_are_named(capsys):
    Path(".claude").touch()
    assert [main.main(["install-skill", *words]) for words in (["--for", "vim"], [])] == [2, 2]
    assert re.search(r"(?s)claude, codex, cursor.*cannot be written.*\.claude", capsys.readouterr().err)


def test_the_snippets_hold(project):
    snippets = sorted(blocks("python"), key=lambda snippet: "set_backend" in snippet)
    assert snippets
    assert all("assert " in snippet for snippet in snippets)
    source = "\n".join(f"exec({snippet!r}, {{}})" for snippet in snippets)
    run_bare(Candidate(project, source.encode()), project)


def test_the_commands_run_and_print_what_the_schemas_say(project, monkeypatch, capsys):
    def in_this_process(command, stdout, **_):
        with open(stdout.name, "w") as out, contextlib.redirect_stdout(out):
            background_worker.work(background_run.Run.here(), command[4:])

    monkeypatch.setattr(background_run, "Popen", in_this_process)
    monkeypatch.setattr(Runner, "cache", None)
    script(project, SCRIPT, "script.py")
    script(project, CLOSED_FORM, "candidate.py")
    lines = [shlex.split(line)[1:] for block in blocks("sh") for line in block.splitlines()]
    status_schema, result_schema = schema_of("status"), schema_of("result")
    kinds = {"profile": "ProfileResult", "script.py": "Optimization", "compare": "Comparison"}
    seen = {}
    for words in sorted(lines, key=lambda words: words[0] != "start"):
        capsys.readouterr()
        with forked_trials():
            assert main.main(words) == 0
        status = json.loads(capsys.readouterr().out)
        jsonschema.validate(status, status_schema)
        assert (status["state"], status["exit_code"]) == ("finished", 0), status
        seen[status["command"].split()[0]] = status
        if kind := kinds.get(words[-1] if len(words) == 1 else words[1]):
            whole, seen[kind] = json.loads(Path(status["full_result"]).read_text()), status
            jsonschema.validate(whole, result_schema | {"$ref": f"#/$defs/{kind}"})
    assert seen["paths"]["other"]["script"] == "script.py"
    assert seen["review"]["other"]["files"] == 1
    assert seen["ProfileResult"]["profile"]["qubits"] == 3
    assert seen["Optimization"]["report"] == "script_report.md"
    assert "magnetisation()" in seen["Comparison"]["result"]["compared"]
    assert set(seen["Comparison"]["result"]["figures"]) == {"total", "staging", "steady", "memory"}
