"""The analysis grows in step with a script's length. Function calls are counted, and nothing is timed."""

import runpy
from pathlib import Path

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.dataflow import dataflow_of
from tc_optimize.rewriters.analysis.program import Program

from support.forked_trials import forked_trials


def test_ten_times_the_code_takes_about_ten_times_the_calls():
    analysis = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/analysis.py"))
    with forked_trials():
        short, long = (analysis["profiled"](analysis["repeated"](analysis["SHORT"], count)) for count in (1, 10))
    (short_calls, short_leads), (long_calls, long_leads) = map(analysis["work_to_analyse"], (short, long))
    assert long_leads > 5 * short_leads > 0
    assert long_calls < 11.5 * short_calls


def test_a_function_of_any_arguments_that_a_library_is_given_does_not_keep_the_analysis_going(tmp_path):
    (path := tmp_path / "script.py").write_text(
        "import jax\ndef inner(): pass\ndef outer(*args): args[0]()\njax.lax.map(outer, [inner])\n"
    )
    program = Program(Candidate.read(path))
    inner, outer = program.tree.body[1:3]
    assert inner in dataflow_of(program).aliases.called_by(outer.body[0].value)
