"""`compare --base`, in real Git repositories."""

import json
import py_compile
import random
import subprocess
from pathlib import Path

import pytest
from probes.test_statistics import clock

from tc_optimize.probes.errors import ScriptError, UsageError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.project.git_checkout import Commit
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.timing.ab_test import Goal, Stopwatch, Timing, alternate
from tc_optimize.skill.cli import compare_base, main

from support import forked_trials
from support.rule_harness import script

SCRIPT = """
    from pathlib import Path
    import tensorcircuit as tc
    from my_model import circuit

    tc.set_dtype("complex128")
    angle = float(Path("angle.txt").read_text()) + float(Path("data/offset.txt").read_text())
    value = circuit(angle).expectation_ps(z=[1]).real
    Path("data/value.txt").write_text(str(value))
    print(value, "from", Path(__file__).resolve())
    """
MODEL = """
    import tensorcircuit as tc

    def circuit(angle):
        c = tc.Circuit(2)
        c.rx(0, theta=angle)
        c.cnot(0, 1)
        return c
    """


def git(folder, *words):
    settings = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always", "commit.gpgsign=false"]
    options = [word for setting in settings for word in ("-c", setting)]
    return subprocess.run(["git", *options, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        script(folder, content, name)
    for words in (["init"], ["add", "."], ["commit", "-m", "Change"]):
        git(folder, *words)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    top = tmp_path / "my répo"
    files = {"jobs/run.py": SCRIPT, "src/my_model.py": MODEL, "angle.txt": "0.3", "data/offset.txt": "0.1"}
    commit(top, files | {".gitignore": "data/", ".gitattributes": "angle.txt export-ignore"})
    monkeypatch.chdir(top)
    monkeypatch.syspath_prepend(top / "src")  # as an editable install does
    with forked_trials.forked_trials():
        yield top


def compare(*words, base="HEAD", path="jobs/run.py"):
    return main._run(["compare", f"--base={base}", path, *words], [], "--json" in words)


def fake_clock(monkeypatch, repository, old, new):
    def time(_, candidate):
        return Timing(new if candidate.script.is_relative_to(repository) else old, 1.0, 1.0, 1e9)

    monkeypatch.setattr(Stopwatch, "time", time)


def test_an_exact_change_passes_and_leaves_no_trace(repository, capsys, monkeypatch):
    monkeypatch.setattr(compare_base, "MOST_PAIRS", 1)
    script(repository, MODEL.replace("theta=angle)", "theta=angle / 2); c.rx(0, theta=angle / 2)"), "src/my_model.py")
    before = {path: path.is_file() and path.read_bytes() for path in repository.rglob("*") if path.suffix != ".pyc"}
    code, result = compare("--json"), json.loads(capsys.readouterr().out)
    assert (code, result["verdict"], result["projected"]) == (0, "equal", False), result["reason"]
    assert result["commit"] == git(repository, "rev-parse", "HEAD").strip()
    assert "| Whole run |" in result["markdown"]
    assert {x: x.is_file() and x.read_bytes() for x in repository.rglob("*") if "__pycache__" not in x.parts} == before


@pytest.mark.parametrize(
    ("name", "content"),
    [("src/my_model.py", MODEL.replace("=angle", "=1.001 * angle")), ("angle.txt", "0.31")],
    ids=["module", "data"],
)
def test_changed_results_fail(repository, capsys, name, content):
    script(repository, content, name)
    assert compare("--no-timing") == 1
    assert "**The results differ. It was not timed.**" in capsys.readouterr().out


@pytest.mark.parametrize(("words", "code"), [([], 1), (["--tolerance", "200"], 0)])
def test_a_slowdown_can_fail_while_results_may_change(repository, capsys, monkeypatch, words, code):
    git(repository, "tag", "<b>|`x`")
    script(repository, "0.5", "angle.txt")
    fake_clock(monkeypatch, repository, 10, 20)
    assert compare("--fail-on", "slowdown", *words, base="<b>|`x`") == code
    summary = capsys.readouterr().out
    assert "The results differ. It is 2.00x slower" in summary
    assert r"against \<b\>\|\`x\`" in summary


def test_a_gate_that_could_not_be_checked_does_not_pass(repository):
    script(repository, "raise KeyError", "src/my_model.py")
    assert compare("--fail-on", "slowdown") == 4


def test_a_commit_that_fails_is_named(repository):
    script(repository, "", ".gitignore")
    with pytest.raises(ScriptError, match=r"(?s)At HEAD: .*offset\.txt.*Git ignores"):
        compare()


def test_wrong_usage_gets_its_cause(repository, tmp_path):
    script(repository, "pass", "new.py")
    for words, settings, says in [
        ([], {"base": "--all"}, "has no commit '--all'"),
        ([], {"base": "HEAD:angle.txt"}, "has no commit"),
        ([], {"path": "new.py"}, "does not exist at HEAD"),
        ([], {"path": str(script(tmp_path, "pass"))}, "in a Git repository"),
        (["--fail-on", "slow"], {}, "slowdown"),
        (["--fail-on", "slowdown", "--no-timing"], {}, "needs timing"),
        (["--tolerance", "nan"], {}, "percentage"),
    ]:
        with pytest.raises(UsageError, match=says):
            compare(*words, **settings)


def test_every_way_to_a_module_leads_to_the_commit(tmp_path, monkeypatch):
    top, library = tmp_path / "top", tmp_path / "library"
    source = f"""
        import sys
        sys.path += [{str(top / "lib")!r}]
        import absolute, deleted, vendor.inner
        print(absolute.AGE, deleted.AGE, vendor.inner.AGE)
        import added
        """
    commit(library, {"inner.py": "AGE = 'old'"})
    commit(top, {"run.py": source, "lib/absolute.py": "AGE = 'old'", "src/deleted.py": "AGE = 'old'"})
    git(top, "submodule", "add", str(library), "vendor")
    commit(top, {})
    for name in ("lib/absolute.py", "lib/added.py", "vendor/inner.py"):
        script(top, "AGE = 'new'", name)
    (top / "src/deleted.py").unlink()
    monkeypatch.setenv("PYTHONPATH", str(top / "src"))
    with Runner.open([], 200, False) as runner:
        runner.executor.mirrors = [mirror := Commit.find("HEAD", top).mirror(runner.scratch / "base")]
        (trial,) = runner.run(Job(Candidate.read(mirror.place_of(top / "run.py")), 60))
        assert Path(trial.folder, "stdout").read_text() == "old old old\n"
    assert "No module named 'added'" in trial.record.message


def test_the_commit_has_bytecode_where_the_working_tree_has(tmp_path):
    top = tmp_path / "top"
    commit(top, {"used.py": "AGE = 'old'", "unused.py": "pass", "mended.py": "def (", ".gitignore": "__pycache__"})
    for name in ("used.py", "mended.py"):
        py_compile.compile(script(top, "AGE = 'new'", name))
    (bytecode,) = Commit.find("HEAD", top).mirror(tmp_path / "base").place_of(top).glob("__pycache__/*")
    assert bytecode.name.startswith("used.")
    assert b"old" in bytecode.read_bytes()


def test_a_long_loop_that_moved_in_a_module_is_capped_alike(repository, capsys):
    loop = """
    def sweep():
        total = 0.0
        for step in range(10**7):
            total += circuit(0.1 + step).expectation_ps(z=[1]).real
        return total
    """
    commit(repository, {"src/my_model.py": MODEL + loop, "jobs/run.py": "import my_model\nprint(my_model.sweep())"})
    script(repository, "\n    # Moves every line.\n" + MODEL + loop, "src/my_model.py")
    code, result = compare("--json", "--no-timing", "--budget", "90"), json.loads(capsys.readouterr().out)
    assert (code, result["verdict"], result["verification"]["capped"]) == (0, "equal", True), result["reason"]


def slowdowns_proven(ratio, scatter, races):
    def race(generator):
        clocks = clock(10, scatter, generator), clock(10 * ratio, scatter, generator)
        return alternate([], [], *clocks, Goal(), lambda measured: compare_base.is_clear(measured, 3))

    return sum(compare_base.is_slower(race(random.Random(seed)), 3) for seed in range(races))


def test_noise_is_all_but_never_a_slowdown_and_a_real_one_is_proven():
    assert slowdowns_proven(1.0, 0.1, 300) <= 4
    assert slowdowns_proven(1.5, 0.1, 100) >= 97
    assert slowdowns_proven(1.2, 0.03, 100) >= 97
