"""Sets one XLA flag that shortens compiling, where the run is too short to pay for a better program.

The variants are: no fusion, where the profile shows an oversized fusion; no LLVM optimization; LLVM on all cores,
where that is not the default; and no autotuning on a GPU. Each is tried only if this XLA knows the flag, and if the
time at stake in compiling outweighs the slower execution. A tuning spec can ask for any other flag.

The flag goes in front of those that the shell or the script has set, so that theirs hold. A script that sets
XLA_FLAGS in another of its modules, or after it has begun to compile, is left alone.

Checked when the script runs: jaxlib has the version with which the flag was tried. With any other, the flag is
first tested in a process of its own; if XLA does not know it, the script says so on stderr and runs without it.
"""

import ast
import dataclasses
import importlib.metadata
import os
import sys
from collections.abc import Iterator, Sequence

from ....probes.xla.flags import Flag, files_naming, is_supported, promising
from ...analysis.program import Program, last_name, position, walk
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule

_NAME = "XLA_FLAGS"


def _libraries(statement: ast.stmt) -> set[str]:
    names = [alias.name for x in walk(statement, ast.Import) for alias in x.names]
    names += [x.module or "" for x in walk(statement, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def find(program: Program) -> list[ast.stmt]:
    """Return the first import of anything that could start XLA."""
    own = [statement for statement in program.tree.body if program.layout.part_of(statement) is program.layout.script]
    return [statement for statement in own if _libraries(statement)][:1]


def _last_setting(evidence: Evidence) -> ast.stmt | None:
    """Return the statement after which the script's own flags are in place."""
    program, record = evidence.program, evidence.record
    script = program.candidate.script.name
    if other := next((x for x in files_naming(_NAME, program.candidate, record) if x != script), None):
        raise Declined(f"{other} sets {_NAME} itself, so a flag that shortens compiling belongs there")
    mentions: list[ast.AST] = [x for x in program.own(ast.Constant) if x.value == _NAME]
    mentions += [x for x in walk(program.tree, ast.keyword) if x.arg == _NAME]
    if not mentions:
        return None
    last = program.statement_of(max(mentions, key=position))
    if not any(last_name(node) in ("environ", "getenv") for node in ast.walk(last)):
        raise Declined(f"line {last.lineno} does not reach {_NAME} through os.environ, so its flags could be lost")
    top = program.top_statement_of(last)
    compiling = [x.site for x in record.lines if (x.function, x.phase) == ("<module>", "compile")]
    if any(site.file == script and site.line < top.lineno for site in compiling):
        raise Declined(f"line {last.lineno} uses {_NAME} when XLA has already read it")
    # A block that only prepares the environment may not have set anything; one that also works must be entered.
    works = isinstance(top, ast.FunctionDef | ast.ClassDef) or evidence.calls_in(top)
    return last if works else top


def rewrite(first_import: ast.stmt, evidence: Evidence, requested: Sequence[str] = ()) -> Iterator[Proposal]:
    program, record = evidence.program, evidence.record
    own = {flag.text: flag for flag in promising(record)}
    for flag in (own.get(text) or Flag(text, text, "set a flag", 0, 0) for text in dict.fromkeys([*own, *requested])):
        is_set = flag.name in os.environ.get(_NAME, "") or files_naming(flag.name, program.candidate, record)
        if is_set or not is_supported(flag.text, evidence.record):
            continue
        setting = _last_setting(evidence)
        patch = Patch(program, setting or first_import)
        comment = f"# Compiling takes longer than running, so {flag.effect}."
        comment = comment if flag.text in own else "# A tuning spec asks for this flag."
        text = (
            f'{comment}\n{patch.inline("xla_flag")}("{flag.text}", known_to="{importlib.metadata.version("jaxlib")}")'
        )
        if setting:
            patch.insert_after(setting, text)
        else:
            patch.insert_before(first_import, f"{text}\n")
        once = flag.saving * record.phases["compile"] - flag.slowdown * record.phases["first execution"]
        saving = EstimatedSaving(once, -flag.slowdown * record.phases["steady execution"])
        yield Proposal.of(patch, first_import, f"{flag.effect} ({flag.text})", comment, saving, flag.label)
    if unknown := [text for text in requested if not is_supported(text, evidence.record)]:
        raise Declined(f"a tuning spec asks for {', '.join(unknown)}, which this XLA does not know")


def flag_of(proposal: Proposal) -> str:
    return proposal.change.rpartition("(")[2].removesuffix(")")


def with_flags(requested: Sequence[str]) -> Rule:
    """Return this rule, extended to propose the requested flags whatever the profile promises."""
    return dataclasses.replace(RULE, rewrite=lambda place, evidence: rewrite(place, evidence, requested))


RULE = Rule(
    name="xla_flags",
    summary="One XLA flag trades the quality of the compiled code for the time to compile it.",
    tradeoff="The compiled code may run slower. With another version of jaxlib, each start tests the flag.",
    find=find,
    may_slow_calls=True,
    rewrite=rewrite,
    guards_backend=True,
    is_tuning=True,
)
