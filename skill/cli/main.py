"""Runs the command line. Each command imports what it needs late, so that the light ones answer at once."""

import dataclasses
import errno
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from ...probes.errors import Failure, UsageError
from .arguments import parse
from .json_output import print_json

EXIT_CODES = {"equal": 0, "different": 1, "unverified": 4}
INTERRUPTED = 130


def _measure(command: str, options: dict[str, Any], script_args: list[str], as_json: bool) -> int:
    from .. import api
    from . import console

    args = [*options.pop("args", []), *script_args]
    with console.progress() as say:
        result = getattr(api, command)(**options, args=args, progress=say)
    if as_json:
        print_json(dataclasses.asdict(result))
    else:
        (console.show_profile if command == "profile" else console.show_comparison)(result)
    return 0 if command == "profile" else EXIT_CODES[result.verdict]


def _list_rules(as_json: bool, name: str | None = None) -> None:
    from ...rewriters.registry import chosen_rules
    from . import console

    rules = chosen_rules([name] if name else [], [])
    if as_json:
        fields = ("name", "summary", "manual", "tradeoff")
        print_json({"rules": [{field: getattr(rule, field) for field in fields} for rule in rules]})
    else:
        console.show_rules(rules, in_full=bool(name))


def _install_skill(as_json: bool, **options: Any) -> None:
    from ..assistant.install_skill import install_skill

    folders = [str(folder) for folder in install_skill(**options)]
    if as_json:
        print_json({"installed": folders})
    else:
        print("\n".join(f"Installed the skill in {folder}" for folder in folders))


def _run(words: list[str], script_args: list[str], as_json: bool) -> int:
    command, options = parse([word for word in words if word != "--json"])
    match command:
        case "optimize" | "profile" | "compare":
            return _measure(command, options, script_args, as_json)
        case "apply":
            from . import apply

            apply.run(as_json, **options)
        case "compare-base":
            from . import compare_base

            return compare_base.run(script_args, as_json, **options)
        case "paths":
            from . import paths

            paths.run(script_args, as_json, **options)
        case "review":
            from . import review

            return review.run(script_args, as_json, **options)
        case "start" | "poll" | "stop":
            from . import background

            background.run(command, script_args, **options)
        case "rules":
            _list_rules(as_json, **options)
        case "install-skill":
            _install_skill(as_json, **options)
        case "schema":
            from ..schemas import schema_of

            print(json.dumps(schema_of(**options), separators=(",", ":")))
    return 0


def _reported(words: list[str]) -> int:
    """Run a command, and report a failure in words."""
    split = words.index("--") if "--" in words else len(words)
    as_json = "--json" in words[:split]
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


def main(argv: Sequence[str] | None = None) -> int:
    # A scheduler's SIGTERM, like Ctrl-C, still delivers the best version.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = _reported(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again on exit
        print(f"tc-optimize: The output cannot be printed: {error.strerror}. Send it elsewhere.", file=sys.stderr)
        return UsageError.exit_code
    return code
