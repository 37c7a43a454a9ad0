"""The compact status: its size, and the published schemas."""

import json

import jsonschema
import pytest

from tc_optimize.skill.assistant.status_schema import (
    MOST_CHARACTERS,
    Call,
    Diagnosis,
    Idea,
    Line,
    Status,
    Verdict,
    fitted,
)
from tc_optimize.skill.cli.main import main
from tc_optimize.skill.schemas import schema_of


@pytest.mark.parametrize("words", [[], ["result"]])
def test_the_printed_schema_is_one_and_can_reject(words, capsys):
    assert main(["schema", *words]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"schema_version": 1, "verdict": "equal", "state": "finished"}, schema)


@pytest.mark.parametrize("text", ["x" * 5000, '\U0001f600"\n\udc80' * 500], ids=["long", "escaped"])
def test_the_status_fits_whatever_the_script(text):
    many = [text] * 50
    sizes = {"seconds": 1.0, "peak_bytes": 1, "qubits": 1, "depth": 1, "phases": {"compile": 1 / 3}}
    lines = [Line(at=text, function=text, seconds=1, mostly="compile")] * 6
    calls = [Call(at=text, function=text, calls=1, seconds=1, recompilations=9, causes=many[:9])] * 6
    status = Status(
        **dict.fromkeys(("command", "next", "error", "optimized", "report"), text),
        state="stopped",
        seconds=1,
        progress=many[:8],
        result=Verdict(verdict="different", faster=False, projected=True, headline=text, notes=many, compared=many),
        profile=Diagnosis(bottleneck="memory", finished=True, backend="", dtype="", lines=lines, calls=calls, **sizes),
        ideas=[Idea(rule="jit", line=line, change=text, outcome="kept", reason=text) for line in range(50)],
        other={str(key): key for key in range(2000)},
    )
    printed = fitted(status)
    assert len(printed.encode()) <= MOST_CHARACTERS < 10_000
    document = json.loads(printed)
    jsonschema.validate(document, schema_of("status"))
    assert (document["shortened"], document["result"]["verdict"]) == (True, "different")


def test_what_fits_is_whole():
    document = json.loads(fitted(Status(state="finished", command="é" * 200, seconds=1 / 3, exit_code=0)))
    assert (document["command"], document["seconds"], document["exit_code"]) == ("é" * 200, 0.333, 0)
    assert not document["shortened"]
