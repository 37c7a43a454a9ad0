"""Runs `tc-optimize apply`."""

import os
import sys

from ..apply import carry_out, prepare
from ..options import Options
from ..output.in_place import as_patch
from .json_output import print_json


def run(as_json: bool, script: str, module: bool = False, diff: bool = False) -> None:
    application = prepare(Options(module=module).path_of(script))
    if diff:
        patch = as_patch({**application.changed, **application.added})
        print_json({"patch": os.fsdecode(patch)}) if as_json else sys.stdout.buffer.write(patch)
        return
    carry_out(application)
    changed, runtimes, removed = (
        [os.path.relpath(path) for path in paths]
        for paths in (application.changed, application.runtimes, application.needless)
    )
    if as_json:
        print_json({"changed": changed, "runtimes": runtimes, "removed": removed})
        return
    lines = [f"Changed {', '.join(changed)}. Removed {', '.join(removed)}."]
    lines += [f"The code imports the folder {folder}, so commit that too." for folder in runtimes]
    lines.append(f"The changes were verified with {script} only. Run your tests if other programs use these files.")
    print("\n".join(lines).encode(errors="backslashreplace").decode())
