"""`tc-optimize schema`."""

import json

from .options import Parser


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    parser = Parser("schema", "Prints the JSON schema of this release's output.")
    parser.add_argument(
        "document",
        nargs="?",
        choices=["status", "result"],
        default="status",
        help="status: of start, poll and stop (default); result: of --json for the loop, profile and compare",
    )
    document = parser.parse_args(words).document

    from .schemas import schema_of

    print(json.dumps(schema_of(document), separators=(",", ":")))
    return 0
