"""The report as one HTML page. Its timings are given, and not measured."""

import dataclasses
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from tc_optimize import UsageError
from tc_optimize.probes.harness.protocol import Record
from tc_optimize.probes.profiling.profile import CappedLoop, HotFunction, HotLine, diagnose
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.trial import Trial
from tc_optimize.probes.timing.ab_test import Goal, Measurement, Timing
from tc_optimize.probes.verification.verdict import ComparedResult, Verification
from tc_optimize.skill.cli import console
from tc_optimize.skill.output import charts, first_screen
from tc_optimize.skill.output.report import Report
from tc_optimize.skill.output.write_files import Outputs
from tc_optimize.skill.results import Advice, Attempt, Comparison, Hypothesis, Optimization, SizeCheck

from support.rule_harness import script

MARKUP = "<script>alert('$\\x$')<\\script> & <img src=a onerror=b>"
CALLS = 100
BEFORE, AFTER = Timing(53, 1, 50, 4e8, imports=2), Timing(23, 11, 10, 3e8, imports=2)
MEASURED = Measurement.of([BEFORE] * 2, [AFTER] * 2, Goal(script_calls=CALLS))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report_on(folder, optimized, measured=MEASURED, **more):
    original = Candidate.read(script(folder, "x = 1\n", name=f"{MARKUP}.py"))
    delivered = dataclasses.replace(original, source=f"x = 1  # {MARKUP}\n".encode()) if optimized else None
    profile = dataclasses.replace(diagnose(Trial(Record(), 1.0, 1, folder)), hot_calls=CALLS, finished=True)
    idea = Hypothesis("jit", "", 1, MARKUP, where="line 1")
    attempts = [Attempt(idea, "failed", MARKUP), *[Attempt(idea, "kept", "2x", measured)] * optimized]
    comparison = Comparison.of(
        Verification("equal", outputs=[ComparedResult(MARKUP, 3, 0.0, 0)]), delivered and measured
    )
    facts = (str(original.script), delivered and "a.py", "a.md", "total", True, 9.0, profile, attempts)
    result = Optimization(*vars(comparison).values(), *facts, advice=[Advice("vmap", 1, MARKUP)], **more)
    return Report(result, original, delivered, stale=False)


@pytest.mark.parametrize(("optimized", "images", "mentions"), [(True, 4, 8), (False, 0, 5)])
def test_the_page_loads_nothing_and_users_text_stays_text(tmp_path, optimized, images, mentions):
    page = Page(report_on(tmp_path, optimized).html())
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert [x["src"][:18] for _, x in page.tags if "src" in x] == ["data:image/svg+xml"] * images
    assert page.text.count(MARKUP) == mentions
    assert ("wins from 25 iterations on" in page.text) == optimized


def test_the_lines_pass_through_the_measurement_and_cross_at_the_break_even_point():
    calls, totals = charts.totals_by_calls(MEASURED, CALLS)
    assert [np.interp(CALLS, calls, side) for side in totals] == pytest.approx([BEFORE.total, AFTER.total])
    assert np.interp(MEASURED.break_even_calls, calls, totals[0] - totals[1]) == pytest.approx(0, abs=1e-9)


def test_an_edited_page_is_in_the_way_only_of_a_new_one(tmp_path):
    path = script(tmp_path, "x = 1\n")
    outputs = Outputs(path, force=False, html=True)
    outputs.write("report", None, "<p>page</p>")
    outputs.check()
    outputs.page.write_text(outputs.page.read_text().replace("page", "my notes"))
    Outputs(path, force=False).check()
    with pytest.raises(UsageError, match="edits that would be lost"):
        outputs.check()


def timed(before, after):
    return Measurement.of([before] * 2, [after] * 2, Goal(script_calls=CALLS))


STUCK = timed(Timing(60, 58, 0, 4e8, imports=2, unfinished=True), AFTER)
OPEN = timed(*(dataclasses.replace(x, open_ended=True, open_pace=x.steady / CALLS) for x in (BEFORE, AFTER)))
SIZES = [SizeCheck(f"n = {n}", n < 30, BEFORE if n < 30 else None, AFTER) for n in (8, 10, 30)]
FIRST_SCREENS = {
    "faster": (
        MEASURED,
        [],
        ["About 30.0 s per run", "in the first run", "3 numbers agree exactly", "Staging 48%, steady state 43%"],
    ),
    "never got going": (STUCK, [], ["At least 37.0 s per run", "its full time is unknown"]),
    "can end early": (OPEN, [], ["About 30.0 s in the first iterations, and 0.4 s in each further one"]),
    "smaller sizes": (MEASURED, SIZES, ["does not finish at n = 30", "agree at n = 8 and at n = 10", "At n = 10: "]),
    "only less memory": (timed(BEFORE, dataclasses.replace(BEFORE, memory=1e8)), [], ["None is proven"]),
    "no gain": (None, [], ["Your script, as it is"]),
}


@pytest.mark.parametrize(("measured", "sizes", "phrases"), FIRST_SCREENS.values(), ids=FIRST_SCREENS)
def test_all_three_first_screens_give_the_same_answers(tmp_path, capsys, measured, sizes, phrases):
    report = report_on(
        tmp_path, bool(measured), measured, sizes=sizes, command="python a.py", instructions="It needs b."
    )
    console.show_comparison(report.facts["result"])
    for text in (report.markdown(), Page(report.html()).text, capsys.readouterr().out):
        top = text.partition("Where the time went")[0]
        assert [phrase for phrase in phrases if phrase not in top] == []
        assert ("python a.py" in top) == bool(measured)


def test_an_original_that_never_got_going_gives_no_ratios_of_its_phases(tmp_path):
    report = report_on(tmp_path, True, STUCK)
    assert not [x for x in (STUCK.staging, STUCK.steady, STUCK.memory) if str(x) in report.markdown()]
    assert report.html().count('<img src="data') == 2


def test_the_report_names_what_is_still_slow(tmp_path):
    remaining = dataclasses.replace(
        diagnose(Trial(Record(), 1.0, 1, tmp_path)),
        phases={"compile": 9.0, "steady execution": 2.0},
        lines=[HotLine("run.py", 1, "main", 2.0, {"steady execution": 2.0})],
        functions=[HotFunction("step", "run.py", 1, 11, 11.0, 9.0, 0.2, 0.2, 0, [])],
        time_by_part={"circuit": 0.75, "observable": 0.25},
    )
    result = report_on(tmp_path, True, timed(BEFORE, Timing(10, 1, 9, 1e8)), remaining=remaining).facts["result"]
    best = Candidate.read(script(tmp_path, "y = step(1)\n"))
    report = Report(result, best, best, False, best)
    for text in (report.markdown(), Page(report.html()).text):
        assert "in calls of step. Inside the slowest jitted function: circuit 75%, observable 25%" in text
        assert "y = step(1)" in text.partition("slowest lines of the optimized script")[2].partition("was tried")[0]
    capped = dataclasses.replace(remaining, capped=[CappedLoop("run.py", 1, 8, 3000)])
    report = Report(dataclasses.replace(result, remaining=capped), best, best, False, best)
    assert "slowest lines of the optimized script" not in report.markdown()


def test_the_command_is_quoted_and_fits_the_kind_of_output():
    assert first_screen.command_for(Path("my run.py"), 0, ["--tag", "a b"]) == "python 'my run.py' --tag 'a b'"
    assert first_screen.command_for(Path("/src/lab/run.py"), 1, []) == "python -m lab.run"
    assert first_screen.command_for(Path("/src/a.patch"), 0, ["-k", "x"]) == "git apply /src/a.patch"
    assert first_screen.command_for(Path("a.ipynb"), 0, []) == ""
