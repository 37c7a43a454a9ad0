"""`tc-optimize start`: any measuring command, in the background."""

from .background import Run, report, waiting_parser


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    parser = waiting_parser("start", "Runs a command in the background of this folder, or resumes it.")
    parser.usage = "%(prog)s [--wait SECONDS] [profile | compare | paths | review] ARGUMENTS..."
    options, command = parser.parse_known_args(words)
    if not command or command[0] in ("start", "poll", "stop", "install-skill", "schema"):
        parser.error("give what to run, such as `script.py` or `profile script.py`")
    Run.here().start([*command, "--", *script_args] if script_args else command)
    return report(Run.here(), **vars(options))
