"""The command line. It imports the rest late, so that `--help` answers at once."""

import argparse
import dataclasses
import json
import re
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..probes.errors import Failure, UsageError

SCHEMA_VERSION = 1
EXIT_CODES = {"equal": 0, "different": 1, "unverified": 4}
INTERRUPTED = 130

_COMMANDS = """other commands:
  tc-optimize profile SCRIPT              where time and memory go
  tc-optimize compare ORIGINAL CANDIDATE  verdict and A/B for any two scripts
  tc-optimize rules [NAME]                list or explain the hypotheses

Arguments after -- go to the script."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(i?)b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write it like 500MB or 2GiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "kmgt".index(match[2])))


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _parser(command: str) -> _Parser:
    parser = _Parser(
        prog="tc-optimize" if command == "optimize" else f"tc-optimize {command}",
        description="Makes a TensorCircuit-NG script faster, and verifies that its results stay the same.",
        epilog=_COMMANDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )

    def option(commands: str, *flags: str, **settings: Any) -> None:
        if command in commands.split():
            parser.add_argument(*flags, **settings)

    running = "optimize profile compare"
    option("optimize profile", "script", help="the Python script")
    option("compare", "original")
    option("compare", "candidate")
    option("rules", "name", nargs="?", help="the rule to explain")
    option(running, "--budget", type=float, metavar="SECONDS", help="time for the whole command (default 600)")
    option("optimize", "--objective", choices=["total", "staging", "steady", "memory"], help="default: total")
    option("optimize compare", "--calls", type=int, metavar="N", help="hot calls that you expect to make")
    option("optimize profile", "--max-memory", type=_size, metavar="SIZE", help="limit for candidates, like 8GB")
    option("optimize", "--only", type=_names, metavar="RULE,...", help="try only these rules")
    option("optimize", "--skip", type=_names, metavar="RULE,...", help="do not try these rules")
    option("optimize", "--allow", type=_names, action="extend", metavar="KIND,...", help="precision or resampling")
    option("optimize", "--isolate", action="store_true", help="also measure each change alone")
    option("optimize", "--force", action="store_true", help="replace outputs that you have edited")
    option("compare", "--no-timing", action="store_false", dest="timing", help="only the verdict")
    option(running, "--allow-network", action="store_true", help="let the script connect, in every trial")
    option(f"{running} rules", "--json", action="store_true", help="print one JSON document")
    return parser


def _print_json(document: dict[str, Any]) -> None:
    print(json.dumps({"schema_version": SCHEMA_VERSION} | document))


def _list_rules(name: str | None, as_json: bool) -> int:
    from ..rewriters.catalogue import chosen_rules
    from . import terminal

    rules = chosen_rules([name] if name else [], [])
    if as_json:
        fields = ("name", "summary", "manual", "tradeoff")
        _print_json({"rules": [{field: getattr(rule, field) for field in fields} for rule in rules]})
    else:
        terminal.show_rules(rules, in_full=bool(name))
    return 0


def _run(words: list[str], script_args: list[str], as_json: bool) -> int:
    words = [word for word in words if word != "--json"]
    command = words.pop(0) if words[:1] in (["profile"], ["compare"], ["rules"]) else "optimize"
    options = vars(_parser(command).parse_args(words))
    if command == "rules":
        return _list_rules(options.get("name"), as_json)

    from . import commands, terminal

    with terminal.progress() as say:
        result = getattr(commands, command)(**options, args=script_args, progress=say)
    if as_json:
        _print_json(dataclasses.asdict(result))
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
        _print_json({"verdict": "unverified", "faster": False, "speedup": None, "projected": True, "error": message})
    return code
