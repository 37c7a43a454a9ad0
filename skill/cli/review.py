"""Runs `tc-optimize review`."""

import dataclasses
import os
import sys
from typing import Any

from ...probes.errors import UsageError
from ..review import formats
from ..review.api import Review, review
from .json_output import print_json

FOUND = 1


def _add_to_job_summary(text: str) -> None:
    if text and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            print(f"tc-optimize: The job summary {path} cannot be written: {error.strerror}.", file=sys.stderr)


def run(more_paths: list[str], as_json: bool, paths: list[str], **options: Any) -> int:
    form = options.pop("format", "json" if as_json else "text")
    if as_json and form != "json":
        raise UsageError(f"--json and --format {form} exclude each other. See tc-optimize review --help.")
    try:
        if not paths and not more_paths:
            raise UsageError("give at least one PATH, such as . for this folder. See tc-optimize review --help.")
        result = review([*paths, *more_paths], **options)
    except UsageError as error:
        if form == "json" and not as_json:
            print_json(dataclasses.asdict(Review()) | {"error": str(error)})
        raise
    forms = {"text": formats.as_text, "sarif": formats.as_sarif, "github": formats.as_annotations}
    encoding = sys.stdout.encoding or "utf-8"
    try:
        if form == "json":
            print_json(dataclasses.asdict(result))
        else:
            print(forms[form](result).encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if form == "github":
        _add_to_job_summary(formats.as_job_summary(result))
    if result.findings:
        return FOUND
    return UsageError.exit_code if result.problems else 0
