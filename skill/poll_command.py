"""`tc-optimize poll`: the status of this folder's background run."""

from .background import Run, report, waiting_parser


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    options = waiting_parser("poll", "Waits for the run that was started in this folder.").parse_args(words)
    return report(Run.here(), **vars(options))
