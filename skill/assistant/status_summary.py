"""Picks from a command's --json document what an assistant needs for its next step."""

from typing import Any

from pydantic import TypeAdapter

from ..output import formatting, xla_findings
from ..results import Comparison, Optimization, ProfileResult
from .status_schema import Call, Diagnosis, Figure, Idea, Line, Status, Verdict


def _verdict(result: Comparison) -> Verdict:
    verdict = Verdict(**vars(result), headline=formatting.headline(result))
    notes = [result.reason]
    if verified := result.verification:
        notes += [*verified.approximations, verified.caveat]
        verdict.compared = [check.name for check in verified.functions + verified.outputs]
        verdict.unpaired = verified.unpaired
    if measured := result.measurement:
        for name in ("total", "staging", "steady", "memory"):
            before, after, ratio = (getattr(side, name) for side in (measured.before, measured.after, measured))
            figure = Figure(before=before, after=after, gain=ratio.estimate, low=ratio.low, high=ratio.high)
            verdict.figures[name] = figure
        verdict.break_even_calls = measured.break_even_calls
        notes += [formatting.break_even(measured), formatting.disturbance(measured)]
    verdict.notes = list(filter(None, notes))
    return verdict


def _diagnosis(result: Optimization | ProfileResult) -> Diagnosis:
    profile = result.profile
    lines = [Line(**vars(x), at=f"{x.file}:{x.line}", mostly=next(iter(x.phases))) for x in profile.lines]
    calls = [Call(**vars(x), at=f"{x.file}:{x.line}", function=x.name) for x in profile.functions]
    details = {"lines": lines, "calls": calls, "xla": list(xla_findings.summary(result.xla))}
    return Diagnosis.model_validate(vars(profile) | details)


def _ideas(result: Optimization | ProfileResult) -> list[Idea]:
    if isinstance(result, ProfileResult):
        ideas = [Idea(**vars(hypothesis), outcome="untried") for hypothesis in result.hypotheses]
    else:
        attempts = sorted(result.attempts, key=lambda attempt: attempt.outcome != "kept")
        ideas = [Idea(**vars(x.hypothesis), outcome=x.outcome, reason=x.reason) for x in attempts]
    return ideas + [Idea(**vars(advice), outcome="declined") for advice in result.advice]


def add_result(status: Status, document: dict[str, Any]) -> None:
    if document.get("error"):
        status.error = document["error"]
    elif "attempts" in document:
        found = TypeAdapter(Optimization).validate_python(document)
        status.result, status.profile, status.ideas = _verdict(found), _diagnosis(found), _ideas(found)
        status.optimized, status.report = found.optimized, found.report
        status.result.notes += [str(found.claude)] if found.claude else []
    elif "hypotheses" in document:
        profiled = TypeAdapter(ProfileResult).validate_python(document)
        status.profile, status.ideas = _diagnosis(profiled), _ideas(profiled)
    elif "verification" in document:
        status.result = _verdict(TypeAdapter(Comparison).validate_python(document))
    else:
        status.other = document
