"""What a tuning spec does to the search. Timings are looked up and not measured."""

import ast
import dataclasses
import re

import pytest
from skill.test_specs import LEVEL, linked, spec

from tc_optimize.probes.errors import BudgetSpent
from tc_optimize.probes.harness.protocol import PHASES, CircuitFacts, Record
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.trial import Trial
from tc_optimize.probes.timing.ab_test import Goal
from tc_optimize.probes.verification.verdict import Verification
from tc_optimize.probes.verification.verifier import Verifier
from tc_optimize.rewriters.editing.patch import Patch
from tc_optimize.rewriters.profile_view import EstimatedSaving
from tc_optimize.rewriters.rule import Proposal, Rule
from tc_optimize.rewriters.rules.jit import xla_flags
from tc_optimize.skill.search.judge import Judge
from tc_optimize.skill.search.pipeline import run_loop
from tc_optimize.skill.search.state import Search
from tc_optimize.skill.specs.resolve import SpecReport
from tc_optimize.skill.versions import Version

from support.fake_runner import fake_runner


def rule(name, old, variants, **settings):
    """Replaces the string `old`. Each variant has its new string and the seconds that it promises."""

    def rewrite(place, evidence):
        for variant, (new, stake) in variants.items():
            patch = Patch(evidence.program, place)
            patch.replace(place, repr(new))
            yield Proposal.of(patch, place, f"{name} {variant}", "# unused", EstimatedSaving(steady=stake), variant)

    def find(program):
        return [node for node in program.own(ast.Constant) if node.value == old]

    return Rule(name, "", "", find, rewrite, needs_jax=False, **settings)


def seconds_of(source):
    return 1 + sum(map(int, re.findall(rb"'(\d+) s", source)))


RULES = [
    rule("pauli_sum", "100 s", {"coo": ("20 s", 80), "mvp": ("30 s", 70), "mpo": ("300 s", 1)}),
    rule("jit", "60 s", {"": ("6 s", 50)}),
    rule("vmap", "6 s", {"": ("0 s", 6)}),
    rule("su4", "2 s", {"": ("2 s, as before", 0)}),
    rule("cmz", "2 s", {"": ("0 s, and wrong", 0)}),
    xla_flags.RULE,
]
SOURCE = b"import jax\n'100 s'\n'60 s'\n'2 s'\n"


@pytest.fixture
def search(tmp_path, monkeypatch):
    def trial(candidate):
        imports = (b"import tensorcircuit" in candidate.source) * 40
        seconds = imports + seconds_of(candidate.source)
        phases = dict.fromkeys(PHASES, 0.0) | {"import": imports, "steady execution": seconds - imports}
        record = Record(seconds=seconds, phases=phases, circuits=CircuitFacts(backend="jax"))
        return Trial(record, seconds, 1, tmp_path)

    def verify(_, candidate):
        verified.append(candidate)
        return Verification("different" if b"wrong" in candidate.source else "equal"), trial(candidate)

    def run(*entries, source=SOURCE, rules=RULES, unchanged=False, isolate=False):
        original = Candidate(tmp_path / "run.py", source)
        runner = fake_runner(trial)
        judge = Judge(runner, Version(original, trial(original), Verification("equal")), Goal(), None)
        tuning = linked(original.script, spec(tmp_path / "a.toml", *entries))
        found = Search(judge, rules, Goal(), print, dataclasses.replace(tuning, is_unchanged=unchanged))
        run_loop(found, isolate)
        found.verified = verified
        found.story = [f"{x.hypothesis.change.strip()}: {x.outcome}" for x in found.attempts]
        return found

    verified = []
    monkeypatch.setattr(Verifier, "verify", verify)
    monkeypatch.setattr(xla_flags, "is_supported", lambda flag, _: "unknown" not in flag)
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    return run


@pytest.mark.parametrize(
    ("entry", "story"),
    [
        ("", ["pauli_sum coo: kept", "jit: kept", "vmap: kept"]),
        ('forbid = ["jit", "pauli_sum:coo"]', ["pauli_sum mvp: kept"]),
        ('order = ["jit", "su4"]', ["jit: kept", "pauli_sum coo: kept", "vmap: kept"]),
        ('pin = ["pauli_sum:mvp", "su4"]\nforbid = ["jit"]', ["pauli_sum mvp: kept", "su4: kept"]),
        ('pin = ["pauli_sum:mpo"]\nforbid = ["jit"]', ["pauli_sum mpo: reverted", "pauli_sum coo: kept"]),
        ('pin = ["cmz"]\nforbid = ["jit"]', ["cmz: different", "pauli_sum coo: kept"]),
    ],
)
def test_forbid_order_and_pin(search, entry, story):
    assert search(entry).story == story


@pytest.mark.parametrize(("last", "outcome"), [("0 s", "kept"), ("0 s, and wrong", "different")])
def test_changes_that_are_too_small_alone_are_judged_together(search, last, outcome):
    rules = [rule(name, f"1 s {name}", {"": ("0 s", 1)}) for name in ("jit", "vmap")]
    rules += [rule("su4", "1 s idle", {"": ("1 s, as before", 1)}), rule("cmz", "1 s last", {"": (last, 1)})]
    found = search("", source=b"'5 s'\n'1 s jit'\n'1 s vmap'\n'1 s idle'\n'1 s last'\n", rules=rules)
    assert found.story == [f"{name}: {outcome}" for name in ("jit", "vmap", "cmz")]
    assert [seconds_of(candidate.source) for candidate in found.verified] == [7]
    assert seconds_of(found.delivered.source) == (7 if outcome == "kept" else 10)


def test_isolate_times_each_change_alone_and_each_part_of_a_rule(search):
    def without_parts(best):
        return {"fusing": dataclasses.replace(best, source=best.source + b"'23 s'\n")}

    rules = [RULES[0], dataclasses.replace(RULES[1], ablations=without_parts), RULES[2]]
    attempts = search("", rules=rules, isolate=True).attempts
    # The last change applies only after the second, so it cannot be timed alone.
    assert [x.isolated and x.isolated.gain.estimate for x in attempts] == pytest.approx([163 / 83, 163 / 109, None])
    assert [{name: part.gain.estimate for name, part in x.parts.items()} for x in attempts] == [
        {},
        {"fusing": pytest.approx(2)},
        {},
    ]
    assert [x.isolated for x in search("", rules=rules).attempts] == [None] * 3


def test_a_pinned_flag_is_set_if_xla_knows_it(search):
    source = search(f'pin = ["{LEVEL}=1", "--xla_unknown"]\norder = ["--xla_useless=true"]').delivered.source
    assert re.findall(r"--xla[\w=]+", source.decode()) == [f"{LEVEL}=1"]


def test_a_pinned_rule_need_not_be_well_ahead(search):
    rules = [rule("compiler", "60 s", {"": ("10 s", 50)}, least_advantage=1.3), rule("jit", "60 s", {"": ("11 s", 40)})]
    assert search("", source=b"'60 s'", rules=rules).story == ["compiler: reverted", "jit: kept"]
    assert search('pin = ["compiler"]', source=b"'60 s'", rules=rules).story == ["compiler: kept"]


def test_the_alternative_is_reported_even_if_the_budget_ends_while_going_back(search, monkeypatch):
    def spent(*_):
        raise BudgetSpent

    monkeypatch.setattr(Search, "attempt_together", spent)
    rules = [rule("compiler", "60 s", {"": ("10 s", 50)}, least_advantage=1.3), rule("jit", "60 s", {"": ("11 s", 40)})]
    found = search("", source=b"'60 s'", rules=rules)
    assert found.story == ["compiler: kept"]
    assert [change.rule for change in found.alternative.changes] == ["jit"]


def test_saved_winners_are_verified_in_one_go_and_the_search_goes_on(search):
    found = search("winners = [\"jit @ '60 s'\", 'scan_layers @ for gone:', \"vmap @ '6 s'\"]")
    assert found.story == ["jit: kept", "vmap: kept", "pauli_sum coo: kept"]
    assert [seconds_of(candidate.source) for candidate in found.verified] == [103, 23]


def test_a_winner_whose_place_was_edited_is_still_tried_first(search):
    assert search("winners = ['jit @ f(x)']").story[0] == "jit: kept"


def test_winners_that_fail_together_are_tried_one_by_one(search):
    found = search("winners = [\"cmz @ '2 s'\", \"jit @ '60 s'\"]\nforbid = ['pauli_sum', 'vmap']")
    assert found.story == ["cmz: different", "jit: different", "cmz: reverted", "jit: kept"]
    assert b"wrong" not in found.delivered.source


def test_a_new_pin_goes_before_saved_winners(search):
    found = search("pin = ['pauli_sum:mvp']\nforbid = ['jit']", "winners = [\"pauli_sum:coo @ '100 s'\"]")
    assert found.story == ["pauli_sum mvp: kept"]


def test_a_preference_with_no_place_in_the_script_does_not_hold_the_winners_back(search):
    preferences = "pin = ['--xla_unknown']\norder = ['scan_layers']\nforbid = ['vmap']"
    found = search(preferences, "winners = [\"pauli_sum:mvp @ '100 s'\", \"jit @ '60 s'\"]")
    assert (found.story, len(found.verified)) == (["pauli_sum mvp: kept", "jit: kept"], 1)


@pytest.mark.parametrize(
    "entry",
    [
        "winners = [\"jit @ '60 s'\", 'late_imports @ import tensorcircuit']",
        "pin = ['late_imports']",
        "order = ['late_imports', 'jit']",
        "forbid = ['late_imports']",
    ],
)
def test_a_spec_that_names_a_removed_rule_opens_without_that_step(search, entry):
    found = search(entry, source=b"import tensorcircuit\n'60 s'\n", rules=[RULES[1]])
    assert found.story == ["jit: kept"]
    assert found.tuning.removed == ["late_imports"]
    assert "late_imports was left out" in SpecReport(removed=found.tuning.removed).remarks[0]
