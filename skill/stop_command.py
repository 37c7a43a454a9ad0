"""`tc-optimize stop`: Ctrl-C for this folder's background run."""

from .background import Run, report, waiting_parser


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    description = "Ends the run that was started in this folder. A search still delivers its best version."
    options = waiting_parser("stop", description).parse_args(words)
    Run.here().stop()
    return report(Run.here(), **vars(options))
