"""Copies the skill to where coding assistants look for it."""

from collections.abc import Sequence
from pathlib import Path

from ...probes.errors import UsageError
from ...rewriters.registry import RULES
from ..output.checksums import is_unedited, with_checksum

NAME = "tc-optimize"
HOSTS = {"claude": ".claude/skills", "codex": ".agents/skills", "cursor": ".agents/skills"}
_PACKAGE = Path(__file__).parents[2]


def _rule_list() -> str:
    lines = [
        "# The built-in rules",
        "",
        "The loop tries these by itself. `tc-optimize rules NAME` says where one applies, and where it declines.",
        "",
    ]
    for rule in RULES:
        approximation = f" Needs `--allow {rule.approximation}`." if rule.approximation else ""
        lines.append(f"- `{rule.name}`: {rule.summary.rstrip('.')}. Trade-off: {rule.tradeoff}{approximation}")
    return "\n".join(lines)


def _files() -> dict[Path, bytes]:
    written = [_PACKAGE / "SKILL.md", *sorted(_PACKAGE.glob("references/*.md"))]
    files = {path.relative_to(_PACKAGE): path.read_bytes() for path in written}
    files[Path("references/rules.md")] = _rule_list().encode()
    return {name: with_checksum(content, "<!-- {} -->") for name, content in files.items()}


def install_skill(hosts: Sequence[str] = tuple(HOSTS), user: bool = False, force: bool = False) -> list[Path]:
    """Install the skill, and return the folders that hold it. If any copy has edits, nothing is written."""
    for host in (host for host in hosts if host not in HOSTS):
        raise UsageError(f"--for does not know {host!r}. Choose from {', '.join(HOSTS)}.")
    folders = list(dict.fromkeys((Path.home() if user else Path.cwd()) / HOSTS[host] / NAME for host in hosts))
    files = {folder / name: content for name, content in _files().items() for folder in folders}
    try:
        if not force and (edited := [str(x) for x in files if x.exists() and not is_unedited(x.read_bytes())]):
            raise UsageError(
                f"Edits would be lost in {', '.join(edited)}. Nothing was written. "
                "Move them away, or pass --force to replace them."
            )
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}.new")
            draft.write_bytes(content)
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"The skill cannot be written: {error}. Clear that path, and run again.") from error
    return folders
