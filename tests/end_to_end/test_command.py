"""The command, as a user runs it."""

import json
import signal
import subprocess
import sys

import pytest

import tc_optimize
from tc_optimize.probes.project.candidate import LARGEST_SCRIPT_BYTES, Candidate
from tc_optimize.rewriters.registry import RULES
from tc_optimize.skill.output.checksums import is_unedited, with_checksum

from support.rule_harness import numbers_in, run_bare, script

# Thousands of times slower than its jit, so that no noise can change what the search decides.
SLOW = """\
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("jax")


def magnetisation(theta):  # répété <b>|```
    c = tc.Circuit(3)
    c.rx(0, theta=theta)
    c.cnot(0, 1)
    return K.real(c.expectation_ps(z=[1]))


total = 0.0
for step in range(STEPS):
    total += float(magnetisation(0.001 * step))  # répété <b>
print(total)
"""
COMMAND = [sys.executable, "-m", "tc_optimize"]


def run(folder, *words):
    done = subprocess.run([*COMMAND, "--json", *words], cwd=folder, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout), done.stderr


def test_the_main_job(tmp_path):
    content = SLOW.replace("STEPS", "30_000").replace("\n", "\r\n").encode("utf-8-sig")
    (tmp_path / "my run.py").write_bytes(content)
    code, result, _ = run(tmp_path, "my run.py", "--only", "jit", "--budget", "150", "--html")
    assert (code, result["verdict"], result["faster"], result["confirmed"]) == (0, "equal", True, True)
    assert result["projected"]
    assert [attempt["outcome"] for attempt in result["attempts"]] == ["kept"]
    assert sorted(x.name[6:] for x in tmp_path.iterdir()) == [".py", "_optimized.py", "_report.html", "_report.md"]
    assert "répété &lt;b&gt;" in (tmp_path / result["html"]).read_text()
    assert (tmp_path / "my run.py").read_bytes() == content
    optimized = (tmp_path / "my run_optimized.py").read_bytes()
    assert optimized.startswith(content[:22])
    assert optimized.count(b"\n") == optimized.count(b"\r\n")
    assert b"# Measured gain: staging" in optimized
    assert is_unedited(optimized)
    report = (tmp_path / "my run_report.md").read_text()
    assert "x faster" in report.splitlines()[2]
    assert "````python" in report
    short = [Candidate(tmp_path, source.replace(b"30_000", b"20")) for source in (content, optimized)]
    before, after = (numbers_in(run_bare(candidate, tmp_path / "bare")) for candidate in short)
    assert after == pytest.approx(before, rel=1e-6)


def test_an_interruption_delivers_the_best_version(tmp_path):
    script(tmp_path, SLOW.replace("STEPS", "30_000"))
    command = [*COMMAND, "run.py", "--json", "--only", "jit", "--budget", "150"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Confirming" in line)
        process.send_signal(signal.SIGTERM)
        result = json.loads(process.stdout.read())
    assert (process.returncode, result["verdict"], result["confirmed"]) == (0, "equal", False)
    assert "magnetisation_jit" in (tmp_path / "run_optimized.py").read_text()
    assert "interrupted" in (tmp_path / "run_report.md").read_text()


def test_nothing_to_gain_leaves_a_report_and_no_script(tmp_path):
    result = tc_optimize.optimize(script(tmp_path, SLOW.replace("STEPS", "1").replace("jax", "numpy")))
    assert (result.verdict, result.faster, result.speedup, result.optimized) == ("equal", False, None, None)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.py", "run_report.md"]


def test_profile_names_the_bottleneck_and_the_cause_of_recompiling(tmp_path):
    source = SLOW.replace("STEPS", "12").replace(
        "magnetisation(0.001 * step)", "K.jit(lambda: magnetisation(0.1 * step))()"
    )
    profile = tc_optimize.profile(script(tmp_path, source)).profile
    assert (profile.bottleneck, profile.qubits, profile.depth) == ("staging", 3, 2)
    assert (profile.functions[0].recompilations, profile.functions[0].causes) == (
        11,
        ["the jitted function was built again"],
    )


@pytest.mark.parametrize(
    ("source", "words", "code", "says"),
    [
        ("x = 1\ndef (:\n", [], 2, "line 2"),
        ("#" * (LARGEST_SCRIPT_BYTES + 1), [], 2, "limit"),
        ("x = 1", ["--only", "magic"], 2, "scan_layers"),
        ("x = 1", ["--budget", "-1"], 2, "--budget"),
        ("x = 1", ["--max-memory", "much"], 2, "2GiB"),
        ("x = 1", [], 3, "without using TensorCircuit"),
        ("raise KeyError('field')", [], 3, "line 1: KeyError: 'field'"),
        ("input()", [], 3, "waits for input"),
        ("import time\ntime.sleep(600)", ["--budget", "7"], 3, "--budget"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_gets_its_cause(tmp_path, source, words, code, says):
    script(tmp_path, source)
    status, result, message = run(tmp_path, "run.py", *words)
    assert (status, result["schema_version"], result["faster"]) == (code, 1, False)
    assert says in message
    assert [path.name for path in tmp_path.iterdir()] == ["run.py"]


def test_an_edited_output_is_never_replaced_unasked(tmp_path):
    script(tmp_path, "x = 1")
    (tmp_path / "run_optimized.py").write_bytes(with_checksum(b"x = 1\n").replace(b"x = 1", b"x = 2"))
    assert run(tmp_path, "run.py")[0] == 2
    assert run(tmp_path, "run.py", "--force")[0] == 3


def test_help_imports_no_numerical_library():
    check = "import sys; import tc_optimize.skill.cli.main; print({'numpy', 'jax', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"


def test_every_rule_explains_itself(tmp_path):
    done = subprocess.run([*COMMAND, "rules", "--json"], capture_output=True, text=True)
    explained = [rule["name"] for rule in json.loads(done.stdout)["rules"] if rule["manual"] and rule["tradeoff"]]
    assert "jit" in explained
    assert explained == [rule.name for rule in RULES]
