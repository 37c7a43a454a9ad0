"""GitHub shows ten annotations for a step, so more findings go to the job summary."""

import pytest

from tc_optimize.skill.cli.main import main


@pytest.mark.parametrize(("count", "rows"), [(10, 0), (11, 11)])
def test_more_than_ten_findings_are_listed(tmp_path, monkeypatch, capsys, count, rows):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    summary.write_text("Earlier\n")
    source = "import tensorcircuit as tc\nK = tc.set_backend('jax')\nf = K.jit(abs, donate_argnums=0)\n"
    for number in range(count):
        (tmp_path / f"a|<b>{number}.py").write_text(source)
    assert main(["review", ".", "--format", "github"]) == 1
    assert capsys.readouterr().out.count("::warning") == count
    lines = summary.read_text().splitlines()
    assert lines[0] == "Earlier"
    assert sum(line.startswith(r"| a\|\<b\>") for line in lines) == rows
