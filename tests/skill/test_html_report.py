"""The report as one HTML page. Its timings are given, and not measured."""

import dataclasses
from html.parser import HTMLParser

import numpy as np
import pytest

from tc_optimize import UsageError
from tc_optimize.probes.harness.protocol import Record
from tc_optimize.probes.profiling.profile import diagnose
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.trial import Trial
from tc_optimize.probes.timing.ab_test import Goal, Measurement, Timing
from tc_optimize.probes.verification.verdict import ComparedResult, Verification
from tc_optimize.skill.output import charts
from tc_optimize.skill.output.report import Report
from tc_optimize.skill.output.write_files import Outputs
from tc_optimize.skill.results import Advice, Attempt, Comparison, Hypothesis, Optimization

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


def report_on(folder, optimized):
    original = Candidate.read(script(folder, "x = 1\n", name=f"{MARKUP}.py"))
    delivered = dataclasses.replace(original, source=f"x = 1  # {MARKUP}\n".encode()) if optimized else None
    profile = dataclasses.replace(diagnose(Trial(Record(), 1.0, 1, folder)), hot_calls=CALLS)
    idea = Hypothesis("jit", "", 1, MARKUP, where="line 1")
    attempts = [Attempt(idea, "failed", MARKUP), *[Attempt(idea, "kept", "2x", MEASURED)] * optimized]
    comparison = Comparison.of(
        Verification("equal", outputs=[ComparedResult(MARKUP, 3, 0.0, 0)]), delivered and MEASURED
    )
    facts = (str(original.script), delivered and "a.py", "a.md", "total", True, 9.0, profile, attempts)
    result = Optimization(*vars(comparison).values(), *facts, advice=[Advice("vmap", 1, MARKUP)])
    return Report(result, original, delivered, stale=False)


@pytest.mark.parametrize(("optimized", "images", "mentions"), [(True, 4, 8), (False, 0, 5)])
def test_the_page_loads_nothing_and_users_text_stays_text(tmp_path, optimized, images, mentions):
    page = Page(report_on(tmp_path, optimized).html())
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert [x["src"][:18] for _, x in page.tags if "src" in x] == ["data:image/svg+xml"] * images
    assert page.text.count(MARKUP) == mentions
    assert ("pays from 25 calls on" in page.text) == optimized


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
