"""Declares the commands and their options. It imports little, so that `--help` answers at once."""

import argparse
import math
import re
from typing import Any, NoReturn

from ...probes.errors import UsageError
from .. import DEFAULT_BUDGET, PYTEST
from ..claude_settings import Settings

_OVERVIEW = """other commands:
  tc-optimize apply SCRIPT                put the verified changes into your own files
  tc-optimize -m pytest TESTS             optimize the code under test, as a patch
  tc-optimize profile SCRIPT              where time and memory go
  tc-optimize compare ORIGINAL CANDIDATE  compare the results and speed of any two scripts
  tc-optimize compare --base REF SCRIPT   the working tree against a commit
  tc-optimize paths SCRIPT                contraction search and slicing
  tc-optimize review PATH...              slow code and silent traps, without running anything
  tc-optimize rules [NAME]                list or explain the rewrites
  tc-optimize install-skill               teach coding assistants to use tc-optimize
  tc-optimize start ... | poll | stop     run a command in the background, with compact JSON
  tc-optimize schema [result]             the JSON schema of the output

Arguments after -- go to the script."""

_REVIEW_EPILOG = """To keep a line as it is, end it with:  # tc-optimize: ignore[RULE]
The exit status is 1 with findings, and otherwise 2 if a file could not be read."""

_COMMANDS = {
    "optimize": "Makes a TensorCircuit-NG script faster, and verifies that its results stay the same.",
    "apply": "Puts the verified changes of the last search into the script and its modules.",
    "profile": "Runs a script, and says where its time and memory go.",
    "compare": "Says whether two scripts give the same results and, if so, which is faster.",
    "compare-base": "Compares a script in the working tree with itself at a commit, in Markdown.",
    "paths": "Searches contraction trees and slices for a script's networks, without contracting them.",
    "review": "Finds slow code and silent traps, without running anything.",
    "rules": "Lists the rules, or explains one.",
    "install-skill": "Teaches coding assistants to use tc-optimize, in the project of this folder.",
    "start": "Runs a command in the background of this folder, or resumes it. Prints its status as compact JSON.",
    "poll": "Waits for the run that was started in this folder. Prints its status as compact JSON.",
    "stop": "Ends this folder's run; a search still delivers its best version. Prints its status as compact JSON.",
    "schema": "Prints the JSON schema of this release's output.",
}
# Users do not type these two names: the first is the default, and `--base` chooses the second.
_TYPED_AS = {"optimize": "tc-optimize", "compare-base": "tc-optimize compare"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(i?)b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write it like 500MB or 2GiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "kmgt".index(match[2])))


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds")
    return float(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _add_options(parsers: dict[str, _Parser]) -> None:
    def option(commands: str, name: str, help: str, metavar: str | None = None, **settings: Any) -> None:
        if metavar:
            settings["metavar"] = metavar
        for command in commands.split():
            parsers[command].add_argument(name, help=help, **settings)

    def flag(commands: str, name: str, help: str) -> None:
        option(commands, name, help, action="store_true")

    main, base = "optimize profile compare", "compare-base"
    running = f"{main} {base} paths"
    option(f"optimize apply profile {base} paths", "script", "the Python script or notebook")
    option("compare", "original", "the script whose results are right")
    option("compare", "candidate", "the script to check against it")
    option("rules", "name", "the rule to explain", nargs="?")
    option("review", "paths", "scripts, notebooks and folders", "PATH", nargs="*")
    documents = "status: of start, poll and stop (default); result: of --json for the search, profile and compare"
    option("schema", "document", documents, nargs="?", choices=["status", "result"], default="status")

    as_module = "name a module, as for python -m, in place of a file"
    option(f"{running} apply", "-m", as_module, action="store_true", dest="module")
    flag("apply", "--diff", "print the changes as a patch for git apply, and change nothing")
    option(base, "--base", "the commit, branch or tag", "REF", required=True)
    option(base, "--fail-on", "change (default), slowdown or nothing", "KIND,...", type=names, action="extend")
    option(base, "--tolerance", "slowdown that passes (default 3)", "PERCENT", type=float)
    option(running, "--budget", f"time for the whole command (default {DEFAULT_BUDGET:.0f})", "SECONDS", type=float)
    option("optimize", "--objective", "default: total", choices=["total", "staging", "steady", "memory"])
    option(
        f"optimize compare {base}", "--calls", "iterations of the main loop that you expect in real use", "N", type=int
    )
    option("paths", "--calls", "contractions of each network that you expect", "N", type=int)
    option("optimize profile", "--max-memory", "limit for candidates, like 8GB", "SIZE", type=size)
    option("paths", "--max-memory", "slice to fit this limit, like 8GB", "SIZE", type=size)
    option("optimize review", "--only", "use only these rules", "RULE,...", type=names)
    option("optimize review", "--skip", "do not use these rules", "RULE,...", type=names)
    option(
        "optimize", "--allow", "let results change: precision or resampling", "KIND,...", type=names, action="extend"
    )
    option("optimize review", "--spec", "a tuning spec; of several, the earlier wins", "FILE", action="append")
    option("optimize", "--save-spec", "save the changes that won, for a later run to try first", "FILE")
    flag("optimize", "--isolate", "also measure the gain of each change alone")
    flag("optimize", "--html", "also write the report as one page, with charts")
    flag("paths", "--save", "add the best trees to NAME_trees.json")
    option("install-skill", "--for", "claude, codex, cursor (default all)", "HOST,...", dest="hosts", type=names)
    flag("install-skill", "--user", "for all your projects, under the home folder")
    flag("optimize paths install-skill", "--force", "replace outputs that you have edited")
    flag("optimize", "--claude", "also ask Claude; sends your source code to Anthropic")
    option("optimize", "--claude-model", f"default: {Settings.model}", "NAME")
    option("optimize", "--claude-rounds", f"most requests (default {Settings.rounds})", "N", type=int)
    option("optimize", "--claude-tokens", f"most tokens (default {Settings.tokens})", "N", type=int)
    option(f"compare {base}", "--no-timing", "only the verdict", action="store_false", dest="timing")
    option(f"{main} paths", "--ray", "run the work on a Ray cluster: HOST:PORT, or auto", "ADDRESS")
    option(running, "--python", "the Python that runs your script (default: the active environment's)", "PATH")
    flag(running, "--allow-network", "let the script connect, in every trial")
    option("review", "--format", "default: text", choices=["text", "json", "sarif", "github"])
    option("review", "--diff", "only lines that are new since the branch left this commit", "REF")
    option("start poll stop", "--wait", "the longest to wait for its end (default 5)", "SECONDS", type=seconds)
    flag(f"{running} apply review rules install-skill", "--json", "print one JSON document")


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command and the options that were given. Each default stands once, in the function that gets them."""
    parser = _Parser(prog="tc-optimize")
    subparsers = parser.add_subparsers()
    parsers = {
        command: subparsers.add_parser(
            command,
            prog=_TYPED_AS.get(command, f"tc-optimize {command}"),
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for command, description in _COMMANDS.items()
    }
    for command in ("optimize", "profile", "compare", "paths"):
        parsers[command].epilog = _OVERVIEW
    parsers["review"].epilog = _REVIEW_EPILOG
    parsers["start"].usage = "%(prog)s [--wait SECONDS] [profile | compare | paths | review] ARGUMENTS..."
    _add_options(parsers)

    command, *words = words if words and words[0] in _COMMANDS.keys() - _TYPED_AS else ["optimize", *words]
    if command == "compare" and any(word.partition("=")[0] == "--base" for word in words):
        command = "compare-base"
    namespace, rest = parser.parse_known_args([command, *words])
    options = vars(namespace)
    if command == "start":
        if not rest or rest[0] in ("start", "poll", "stop", "install-skill", "schema", "apply"):
            parsers[command].error("give what to run, such as `script.py` or `profile script.py`")
        options["words"] = rest
    elif command == "review" and not any(word.startswith("-") for word in rest):
        options["paths"] = [*options.get("paths", []), *rest]  # paths may stand between the options
    elif command in ("optimize", "profile") and options.get("module") and options["script"] == PYTEST:
        options["args"] = rest
    elif rest:
        parsers[command].error(f"unrecognized arguments: {' '.join(rest)}")
    return command, options
