"""Saves a search's winners in a tuning spec, and leaves the rest of that file as its authors wrote it."""

import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from ...probes.errors import UsageError
from .file_format import LARGEST_SPEC_BYTES, VERSION, Circumstances, entries_of, read_text
from .names import SpecStep

_NEW_SPEC = f"# A tuning spec for tc-optimize.\nversion = {VERSION}\n"


def _text_of(path: Path) -> str:
    text = read_text(path) if os.path.exists(path) else ""
    # tomlkit would go on in a last line that has no end.
    return text.removesuffix("\n") + "\n" if text.removeprefix("\ufeff").strip() else _NEW_SPEC


def check_target(path: Path) -> None:
    """Check that the spec can be saved, so as to fail before the search and not after it."""
    if path.suffix != ".toml":
        raise UsageError(f"--save-spec writes TOML, and {path} is not named so. Give a name that ends in .toml.")
    if not os.path.isdir(path.parent):
        raise UsageError(f"--save-spec cannot write {path}, since its folder does not exist. Create that first.")
    entries_of(_text_of(path), path)
    if not all(os.access(x, os.W_OK) for x in (path.resolve().parent, path) if x.exists()):
        raise UsageError(f"--save-spec cannot write {path}, which is read-only. Give another file.")


def _replace(path: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".tc-optimize-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def save(
    path: Path,
    script: Path,
    run: Circumstances,
    winners: Sequence[SpecStep],
    fingerprint: str | None,
    trees: bytes | None,
) -> None:
    """Save into the entry that holds this script's winners on this kind of device, or into a new one."""
    text = _text_of(path)
    pattern = glob.escape(Path(os.path.relpath(script, path.parent)).as_posix())
    pattern = pattern if "/" in pattern else f"./{pattern}"
    # Named after their content, so that they replace nobody's file.
    trees_name = trees and f"{path.stem}_trees_{hashlib.sha256(trees).hexdigest()[:8]}.json"
    document = tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    entries = entries_of(text, path)
    # Only the first entry with winners counts, so a new one goes before any that would hide it.
    applying = [x.winners is not None and x.is_for(script, path.parent) and x.holds_in(run) for x in entries]
    at = [*applying, True].index(True)
    if at == len(entries) or entries[at].script != pattern:
        new = {"script": pattern, "device": glob.escape(run.device)}
        document.setdefault("tuning", tomlkit.aot()).insert(at, new)
    entry = document["tuning"][at]
    listed = tomlkit.array().multiline(bool(winners))
    listed.extend(map(str, winners))
    for key, value in {"winners": listed, "trees": trees_name, "fingerprint": fingerprint}.items():
        if value is None:
            entry.pop(key, None)
        else:
            entry[key] = value
    written = document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n")
    try:
        content = ("\ufeff" + written if text.startswith("\ufeff") else written).encode()
        if len(content) > LARGEST_SPEC_BYTES:
            raise UsageError(f"The other outputs are written, but {path} would pass its limit. Save in another file.")
        entries_of(written, path)  # a file that could not be read again must not replace the team's
        if trees and trees_name:
            _replace(path.with_name(trees_name), trees)
        _replace(path.resolve(), content)
    except (OSError, UnicodeEncodeError) as error:
        raise UsageError(f"The other outputs are written, but {path} cannot be: {error}.") from error
