"""Notebooks, in and out."""

import json

import pytest

import tc_optimize
from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.project import notebook
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.skill.output.write_files import Outputs

from support import forked_trials
from support.rule_harness import numbers_in, run_bare

SET_UP = """\
%matplotlib inline
!pip install tensorcircuit-ng
%env STEP=0.001
import os
import tensorcircuit as tc

K = tc.set_backend("jax")"""
FUNCTION = """\
def magnetisation(theta):  # é
    c = tc.Circuit(3)
    c.rx(0, theta=theta)
    c.cnot(0, 1)
    return K.real(c.expectation_ps(z=[1]))

%time first = magnetisation(0.5)
remainder = (7
% 4)"""
LOOP = """\
%%time
total = 0.0
for step in range(int(open("steps.txt").read())):
    total += float(magnetisation(float(os.environ["STEP"]) * step))
total"""


def saved(path, *sources):
    def cell(source):
        if source.startswith("# Title"):
            return {"cell_type": "markdown", "metadata": {}, "source": [source]}
        outputs = [{"output_type": "stream", "name": "stdout", "text": ["earlier"]}]
        common = {"cell_type": "code", "metadata": {"tags": ["kept"]}, "execution_count": 1, "outputs": outputs}
        return common | {"source": source.splitlines(keepends=True)}

    metadata = {"kernelspec": {"language": "python", "name": "python3"}}
    path.write_text(json.dumps({"cells": [*map(cell, sources)], "metadata": metadata, "nbformat": 4}))
    return path


def test_the_main_job_keeps_cells_text_and_magics(tmp_path):
    path = saved(tmp_path / "my study.ipynb", "# Title", SET_UP, "%%bash\nexit 1", FUNCTION, "", LOOP)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    (tmp_path / "steps.txt").write_text("1500")
    with forked_trials.forked_trials():
        result = tc_optimize.optimize(path, only=["jit"], budget=150)
    assert (result.verdict, [x.hypothesis.where for x in result.attempts]) == ("equal", ["line 4 of cell 6"])
    assert [x.name for x in result.verification.outputs if x.numbers] == ["shown value"]
    optimized = tmp_path / "my study_optimized.ipynb"
    before, after = (json.loads(x.read_bytes())["cells"] for x in (path, optimized))
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True, True, True, False]
    texts = ["".join(cell["source"]) for cell in after]
    assert texts[1] == SET_UP.replace("as tc\n", "as tc\nimport jax\n")
    assert texts[5].startswith("%%time\n")
    assert texts[5].endswith("\ntotal")
    (tmp_path / "steps.txt").write_text("20")
    scripts = (Candidate(x, Candidate.read(x).source + b"print(total)") for x in (path, optimized))
    ours, theirs = (numbers_in(run_bare(x, tmp_path)) for x in scripts)
    assert theirs == pytest.approx(ours, rel=1e-6)

    document = json.loads(optimized.read_bytes())
    document["cells"][1]["execution_count"] = 5
    optimized.write_text(json.dumps(document))
    Outputs(path, force=False).check()
    document["cells"][0]["source"] += "!"
    optimized.write_text(json.dumps(document))
    with pytest.raises(UsageError, match="edits that would be lost"):
        Outputs(path, force=False).check()


def test_a_figure_that_only_jupyter_shows_is_a_result(tmp_path):
    plot = "import matplotlib.pyplot as plt\nplt.plot([first, {}]);"
    paths = [saved(tmp_path / f"{x}.ipynb", SET_UP, FUNCTION, plot.format(x)) for x in (1, 2)]
    with forked_trials.forked_trials():
        result = tc_optimize.compare(*paths, timing=False)
    assert (result.verdict, "plot" in result.reason) == ("different", True)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("x = g()", "%time x = g()"),
        ("x = g(\n    1)", "x = g(\n    1)"),
        ("def body():\n    x = f()", "def body():\n    x = f()"),
    ],
)
def test_a_timer_stays_only_where_it_means_the_same(tmp_path, after, expected):
    content = saved(tmp_path / "a.ipynb", "%time x = f()").read_bytes()
    changed = notebook.script_of(content).replace(b"x = f()", after.encode())
    assert "".join(notebook.with_script(content, changed)["cells"][0]["source"]) == expected


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (["x = 1", "y = 2\nz = ("], "cell 2, line 2"),
        (["x = 1", "\nreturn"], "line 2 of cell 2"),
        (["%run other.py"], "%run other.py needs IPython"),
        (["files = !ls"], "needs IPython"),
        (b"[]", "no list of cells"),
        (b'{"nbformat": 4, "cells": [{"cell_type": "code"}], "metadata": {}}', "no list of cells"),
        (b"{", "not valid JSON"),
        (b"\xff\xfe\xff", "not valid JSON"),
        (b'{"cells": [{"cell_type": "code"}], "metadata": {}}', "no list of cells"),
        (b'{"nbformat": 4, "cells": [], "metadata": {"kernelspec": {"language": "julia"}}}', "julia"),
    ],
)
def test_a_bad_notebook_gets_its_cause(tmp_path, content, says):
    path = tmp_path / "a.ipynb"
    path.write_bytes(content) if isinstance(content, bytes) else saved(path, *content)
    with pytest.raises(UsageError, match=says):
        Candidate.read(path)
