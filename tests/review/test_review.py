import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tc_optimize
from tc_optimize.skill.cli.main import main
from tc_optimize.skill.review.api import review

SLOW = """\
import tensorcircuit as tc

K = tc.set_backend("jax")


def energy(p):
    c = tc.Circuit(2)
    c.rx(0, theta=p)
    return K.real(c.expectation_ps(z=[0]))


for _ in range(100):
    π = π - K.grad(energy)(π)
f = K.jit(energy, static_argnames="p")
open("it ran", "w")
"""
BOTH = [(13, "jit"), (14, "dropped_jit_option")]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("run.py", SLOW)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def found(*paths, **options):
    result = tc_optimize.review(paths or ".", **options)
    assert not result.problems
    return [(x.line, x.rule) for x in result.findings]


def notebook(*cells, **settings):
    listed = [{"cell_type": "code", "outputs": [], "source": x.splitlines(keepends=True)} for x in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "K.jit("}, *listed], "nbformat": 4}, **settings)


def git(*words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *settings, *words], check=True, capture_output=True)


def test_runs_nothing_and_imports_no_jax():
    code = "import sys; from tc_optimize.skill.cli.main import main; print(main(['review', '.']), *sorted(sys.modules))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    status, *modules = printed.splitlines()[-1].split()
    assert status == "1" and not {"jax", "tensorcircuit"} & set(modules)
    assert "run.py:13:13: slow [jit] " in printed and "Measure: tc-optimize run.py --only jit" in printed
    assert os.listdir() == ["run.py"]


def test_a_reader_that_stops_early_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "tc_optimize", "review", "."], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SLOW.replace("\n", "\r\n").encode(),
        SLOW.replace("    ", "\t").replace("\n", "\r").encode(),
        ("# coding: iso-8859-7\n" + SLOW.replace("\n\n", "\n", 1)).encode("iso-8859-7"),
    ],
)
def test_files_as_they_are_saved(content):
    write("run.py", content)
    assert found() == BOTH


def test_broken_files_are_reported_and_stop_nothing(capsys):
    broken = {"a.py": "x = (\n", "b.py": b"\n\n'\xff'", "c.py": "\0", "d.py": "#" * 1_000_001, "e.ipynb": "{"}
    broken |= {"f.ipynb": "[]", "g.py": "x = " + "-" * 100_000 + "1", "h.py": "# coding: hex\n"}
    for name, content in broken.items():
        write(name, content)
    os.mkfifo("i.py")
    assert main(["review", ".", "--format", "json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert [x["path"] for x in result["problems"]] == [*broken, "i.py"] and result["problems"][0]["line"] == 1
    assert (result["schema_version"], result["files"], len(result["findings"])) == (1, 1, 2)
    assert main(["review", "a.py"]) == 2


def test_json_keeps_the_fields_of_version_1(capsys):
    write("broken.py", "(")
    main(["review", ".", "--json"])
    result = json.loads(capsys.readouterr().out)
    place = {"path": "run.py", "line": 13, "column": 13, "cell": None, "cell_line": None, "rule": "jit", "kind": "slow"}
    first = result["findings"][0]
    assert place.items() <= first.items() and all(first[key] for key in ("why", "change", "command"))
    assert {"path", "line", "message"} <= result["problems"][0].keys()


def test_folders_leave_out_what_is_not_the_users():
    for name in ("env/lib/a.py", ".ipynb_checkpoints/a.py", "notes.txt", "deep/er/a.py"):
        write(name, SLOW)
    write("env/pyvenv.cfg", "")
    os.symlink(".", "loop")
    paths = {x.path for x in review([".", "run.py", "env/lib/a.py"]).findings}
    assert paths == {"run.py", "deep/er/a.py", "env/lib/a.py"} and review([".", "run.py"]).files == 2


@pytest.mark.parametrize("words", [[], ["nowhere"], [".", "--only", "jti"], [".", "--diff", "HEAD"]])
@pytest.mark.parametrize("form", [["--json"], ["--format", "json"]])
def test_wrong_usage_gives_one_document(capsys, words, form):
    assert main(["review", *words, *form]) == 2
    printed = capsys.readouterr()
    assert json.loads(printed.out)["error"] in printed.err


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("(π)", "(π)  # tc-optimize: ignore", ["dropped_jit_option"]),
        ("(π)", "(π)  # noqa  # tc-optimize: ignore[vmap, jit] it is short", ["dropped_jit_option"]),
        ("(π)", "(π)  # tc-optimize: ignore[vmap]", ["jit", "dropped_jit_option"]),
        ("(π)", "(π, '# tc-optimize: ignore')", ["jit", "dropped_jit_option"]),
        ("f = ", "# tc-optimize: ignore\nf = ", ["jit"]),
        ("import", "# tc-optimize: ignore-file[jit]\nimport", ["dropped_jit_option"]),
        ("import", "# tc-optimize: ignore-file\nimport", []),
    ],
)
def test_suppression(old, new, left):
    write("run.py", SLOW.replace(old, new))
    assert [rule for _, rule in found()] == left


def test_selection():
    assert found(only=["jit"]) == found(skip=["dropped_jit_option", "xla_flags"]) == BOTH[:1]
    write("tc-optimize.toml", 'version = 1\n[[tuning]]\nscript = "run.py"\nforbid = ["dropped_jit_option"]\n')
    write("other.toml", 'version = 1\n[[tuning]]\nforbid = ["jit"]\n')
    assert found() == BOTH[:1] and found(spec=["other.toml"]) == []
    write("copy.py", SLOW)
    assert found("copy.py") == BOTH


@pytest.mark.parametrize("indent", [1, None])
def test_notebook(indent):
    first, second = SLOW.split("for _")
    cells = "%matplotlib inline\n!ls\n" + first, "%%bash\nls (", "", "x = (", "%%time\nx = (1\n % 2)\nfor _" + second
    write("a b.ipynb", text := notebook(*cells, indent=indent))
    result = review("a b.ipynb")
    assert [(x.cell, x.cell_line, x.rule) for x in result.findings] == [(6, 5, "jit"), (6, 6, "dropped_jit_option")]
    assert "K.grad(energy)" in text.split("\n")[result.findings[0].line - 1]
    assert [x.message[:15] for x in result.problems] == ["Cell 5, line 1:"]
    assert shlex.split(result.findings[0].command)[:4] == ["jupytext", "--output", "a b_exported.py", "a b.ipynb"]


def test_diff_is_against_where_the_branch_began():
    write("moved.py", SLOW + "# another\n" * 9)
    write("broken.py", "(")
    write("a.ipynb", notebook(SLOW))
    git("init", "-b", "base")
    git("add", ".")
    git("commit", "-m", "first")
    git("branch", "work")
    write("run.py", "")
    git("commit", "-am", "later on the base")
    git("checkout", "work")
    git("mv", "moved.py", "renamed.py")
    write("a.ipynb", notebook("x = 1", SLOW, indent=1))
    write(".gitignore", "build\n")
    write("build/run.py", SLOW)
    write("vendored/run.py", SLOW)
    git("init", "vendored")
    assert found(diff="base") == []
    write("run.py", "\n" + SLOW.replace('"p"', '"q"').replace("\n", "\r\n"))
    write("new/né w.py", SLOW)
    assert found(diff="base") == [(15, "dropped_jit_option"), *BOTH]
    for ref in ("nowhere", "--all"):
        with pytest.raises(tc_optimize.UsageError, match="is no commit"):
            found(diff=ref)


def test_paths_stay_text_in_every_format(capsys, monkeypatch):
    name = "-a, 100%: [b](c) $x\n::error::\x1b.py"
    write(f"sub/{name}", SLOW)
    write("sub/broken.py", "\n(")
    os.mkdir(".git")
    monkeypatch.chdir("sub")

    def printed(form):
        assert main(["review", "--format", form, "broken.py", "--", name]) == 1
        return capsys.readouterr().out

    assert shlex.split(json.loads(printed("json"))["findings"][0]["command"])[1] == f"./{name}"
    assert "\x1b" not in (text := printed("text")) and "\n::" not in text
    lines = printed("github").split("\n")
    assert [line.split()[0] for line in lines[:4]] == ["::warning", "::warning", "::error", "2"]
    assert lines[0].startswith(
        "::warning file=sub/-a%2C 100%25%3A [b](c) $x%0A%3A%3Aerror%3A%3A\x1b.py,line=13,col=13,"
    )
    (run,) = json.loads(printed("sarif"))["runs"]
    first = run["results"][0]
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "sub/-a%2C%20100%25%3A%20%5Bb%5D%28c%29%20%24x%0A%3A%3Aerror%3A%3A%1B.py"},
        "region": {"startLine": 13, "startColumn": 13},
    }
    rule = run["tool"]["driver"]["rules"][first["ruleIndex"]]
    assert rule["id"] == first["ruleId"] == "jit" and {"shortDescription", "fullDescription", "help"} <= set(rule)
    assert "[b](c)" not in first["message"]["text"] and len(run["invocations"][0]["toolExecutionNotifications"]) == 1
