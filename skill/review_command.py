"""tc-optimize review PATH..."""

import dataclasses
import os
import sys

from ..probes.errors import UsageError
from .options import Parser, names, print_json

FOUND = 1

_EPILOG = """To keep a line as it is, end it with:  # tc-optimize: ignore[RULE]
The exit status is 1 with findings, and otherwise 2 if a file could not be read."""


def _parser() -> Parser:
    parser = Parser("review", "Finds slow code and silent traps, without running anything.", _EPILOG)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="scripts, notebooks and folders")
    parser.add_argument("--format", choices=["text", "json", "sarif", "github"], help="default: text")
    parser.add_argument("--json", action="store_true", help="the same as --format json")
    parser.add_argument("--diff", metavar="REF", help="only lines that are new since the branch left this commit")
    parser.add_argument("--only", type=names, metavar="RULE,...", help="make only these checks")
    parser.add_argument("--skip", type=names, metavar="RULE,...", help="do not make these checks")
    parser.add_argument("--spec", action="append", metavar="FILE", help="a tuning spec, whose `forbid` counts")
    return parser


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    parser = _parser()
    options = vars(parser.parse_intermixed_args(words))
    paths, form = [*options.pop("paths", []), *script_args], options.pop("format", "json" if as_json else "text")
    if as_json and form != "json":
        parser.error(f"--json and --format {form} exclude each other")

    from . import review_formats
    from .reviewer import Review, review

    try:
        result = review(paths or parser.error("give at least one PATH, such as . for this folder"), **options)
    except UsageError as error:
        if form == "json" and not as_json:
            print_json(dataclasses.asdict(Review()) | {"error": str(error)})
        raise
    forms = {"text": review_formats.as_text, "sarif": review_formats.as_sarif, "github": review_formats.as_annotations}
    encoding = sys.stdout.encoding or "utf-8"
    try:
        if form == "json":
            print_json(dataclasses.asdict(result))
        else:
            print(forms[form](result).encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return FOUND if result.findings else UsageError.exit_code * bool(result.problems)
