"""The command line. It imports the rest late, so that `--help` answers at once."""

import dataclasses
import importlib
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..probes.errors import Failure
from .claude.records import Settings
from .options import Parser, names, print_json, size

EXIT_CODES = {"equal": 0, "different": 1, "unverified": 4}
INTERRUPTED = 130

# Each of these files is a command, with a function `run`.
_OWN_FILES = {
    path.stem.removesuffix("_command").replace("_", "-"): path.stem
    for path in Path(__file__).parent.glob("*_command.py")
}

_COMMANDS = """other commands:
  tc-optimize profile SCRIPT              where time and memory go
  tc-optimize compare ORIGINAL CANDIDATE  verdict and A/B for any two scripts
  tc-optimize compare --base REF SCRIPT   the working tree against a commit
  tc-optimize paths SCRIPT                contraction search and slicing
  tc-optimize review PATH...              slow code and silent traps, without running anything
  tc-optimize rules [NAME]                list or explain the hypotheses
  tc-optimize install-skill               teach coding assistants to use tc-optimize
  tc-optimize start ... | poll | stop     run a command in the background, with compact JSON
  tc-optimize schema [result]             the JSON schema of the output

Arguments after -- go to the script."""


def _parser(command: str) -> Parser:
    description = "Makes a TensorCircuit-NG script faster, and verifies that its results stay the same."
    parser = Parser("" if command == "optimize" else command, description, _COMMANDS)

    def option(commands: str, *flags: str, **settings: Any) -> None:
        if command in commands.split():
            parser.add_argument(*flags, **settings)

    running = "optimize profile compare"
    option("optimize profile", "script", help="the Python script or notebook")
    option("compare", "original")
    option("compare", "candidate")
    option("rules", "name", nargs="?", help="the rule to explain")
    option(running, "--budget", type=float, metavar="SECONDS", help="time for the whole command (default 600)")
    option("optimize", "--objective", choices=["total", "staging", "steady", "memory"], help="default: total")
    option("optimize compare", "--calls", type=int, metavar="N", help="hot calls that you expect to make")
    option("optimize profile", "--max-memory", type=size, metavar="SIZE", help="limit for candidates, like 8GB")
    option("optimize", "--only", type=names, metavar="RULE,...", help="try only these rules")
    option("optimize", "--skip", type=names, metavar="RULE,...", help="do not try these rules")
    option("optimize", "--allow", type=names, action="extend", metavar="KIND,...", help="precision or resampling")
    option("optimize", "--spec", action="append", metavar="FILE", help="a tuning spec; of several, the earlier wins")
    option("optimize", "--save-spec", metavar="FILE", help="save the winners there, for a later run to try first")
    option("optimize", "--isolate", action="store_true", help="also measure each change alone")
    option("optimize", "--html", action="store_true", help="also write the report as one page, with charts")
    option("optimize", "--force", action="store_true", help="replace outputs that you have edited")
    option("optimize", "--claude", action="store_true", help="also ask Claude; sends your source code to Anthropic")
    option("optimize", "--claude-model", metavar="NAME", help=f"default: {Settings.model}")
    option("optimize", "--claude-rounds", type=int, metavar="N", help=f"most requests (default {Settings.rounds})")
    option("optimize", "--claude-tokens", type=int, metavar="N", help=f"most tokens (default {Settings.tokens})")
    option("compare", "--no-timing", action="store_false", dest="timing", help="only the verdict")
    option(running, "--ray", metavar="ADDRESS", help="run the trials on a Ray cluster: HOST:PORT, or auto")
    option(running, "--python", metavar="PATH", help="the Python that runs your script, if not this one")
    option(running, "--allow-network", action="store_true", help="let the script connect, in every trial")
    option(f"{running} rules", "--json", action="store_true", help="print one JSON document")
    return parser


def _list_rules(name: str | None, as_json: bool) -> int:
    from ..rewriters.catalogue import chosen_rules
    from . import terminal

    rules = chosen_rules([name] if name else [], [])
    if as_json:
        fields = ("name", "summary", "manual", "tradeoff")
        print_json({"rules": [{field: getattr(rule, field) for field in fields} for rule in rules]})
    else:
        terminal.show_rules(rules, in_full=bool(name))
    return 0


def _run(words: list[str], script_args: list[str], as_json: bool) -> int:
    words = [word for word in words if word != "--json"]
    if words[:1] and words[0] in _OWN_FILES:
        module = importlib.import_module(f".{_OWN_FILES[words[0]]}", __package__)
        return int(module.run(words[1:], script_args, as_json))
    command = words.pop(0) if words[:1] in (["profile"], ["compare"], ["rules"]) else "optimize"
    if command == "compare" and any(word.partition("=")[0] == "--base" for word in words):
        from . import pull_request

        return pull_request.run(words, script_args, as_json)
    options = vars(_parser(command).parse_args(words))
    if command == "rules":
        return _list_rules(options.get("name"), as_json)

    from . import commands, terminal

    with terminal.progress() as say:
        result = getattr(commands, command)(**options, args=script_args, progress=say)
    if as_json:
        print_json(dataclasses.asdict(result))
    else:
        (terminal.show_profile if command == "profile" else terminal.show_comparison)(result)
    return 0 if command == "profile" else EXIT_CODES[result.verdict]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    as_json = "--json" in words[:split]
    # A scheduler's SIGTERM, like Ctrl-C, still delivers the best version.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(words[:split], words[split + 1 :], as_json)
    except Failure as failure:
        message, code = str(failure), failure.exit_code
    except KeyboardInterrupt:
        message, code = "Interrupted before there was a result. Nothing was written.", INTERRUPTED
    print(f"tc-optimize: {message}", file=sys.stderr)
    if as_json:
        print_json({"verdict": "unverified", "faster": False, "speedup": None, "projected": True, "error": message})
    return code
