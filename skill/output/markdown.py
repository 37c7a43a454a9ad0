"""Escaping for Markdown."""

import re


def as_text(value: object) -> str:
    """Escape what the user wrote, so that it stays text on one line, also in a table."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(str(value).split()))
