"""The analysis grows in step with a script's length. Function calls are counted, and nothing is timed."""

import runpy
from pathlib import Path

from support.forked_trials import forked_trials


def test_ten_times_the_code_takes_about_ten_times_the_calls():
    analysis = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/analysis.py"))
    with forked_trials():
        short, long = (analysis["profiled"](analysis["repeated"](analysis["SHORT"], count)) for count in (1, 10))
    (short_calls, short_leads), (long_calls, long_leads) = map(analysis["work_to_analyse"], (short, long))
    assert long_leads > 5 * short_leads > 0
    assert long_calls < 11.5 * short_calls
