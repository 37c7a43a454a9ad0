"""Optimizes every script of a folder, unedited, and times each pair from outside. It keeps its rows, and resumes.

python scripts.py FOLDER [NAME ...] --out DIR [--flags "--budget 300"] [--longest 120]

Each script runs in a copy of the folder under DIR, which keeps its outputs. Delete DIR/NAME.json to run it again.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

HEADER = "| Script | Verdict | Claimed | From outside | Search s | Changes, or why not |\n|---|---|---|---|---|---|"


def optimize(script, flags):
    command = [sys.executable, "-m", "tc_optimize", script.name, "--json", *shlex.split(flags)]
    started, log = time.perf_counter(), script.with_suffix(".log")
    with log.open("w") as errors:
        done = subprocess.run(command, cwd=script.parent, stdout=subprocess.PIPE, stderr=errors)
    result = json.loads(done.stdout) if done.stdout else {"verdict": "traceback", "error": f"see {log.name}"}
    return {"exit": done.returncode, "search_seconds": time.perf_counter() - started, "result": result}


def seconds_of(script, longest):
    """None if it fails, or takes too long."""
    started = time.perf_counter()
    try:
        subprocess.run(
            [sys.executable, script.name], cwd=script.parent, capture_output=True, timeout=longest, check=True
        )
    except subprocess.SubprocessError:
        return None
    return time.perf_counter() - started


def from_outside(script, result, longest):
    if not result.get("optimized") or result["sizes"] or result["measurement"]["before"]["total"] > longest:
        return None
    return [seconds_of(path, 3 * longest) for path in (script, script.parent / result["optimized"])]


def line(name, row):
    result, (before, after) = row["result"], row.get("outside") or (None, None)
    kept = [x["hypothesis"]["rule"] for x in result.get("attempts", []) if x["outcome"] == "kept"]
    claimed = f"{result['speedup']:.1f}x{', projected' * result['projected']}" if result.get("optimized") else ""
    outside = f"{before / after:.1f}x ({before:.0f} s to {after:.0f} s)" if before and after else "FAILS" * bool(before)
    why = " ".join((result.get("error") or result.get("reason") or "no gain").split())[:160].replace("|", "/")
    told = ", ".join(kept) if claimed else why
    return f"| {name} | {result['verdict']} | {claimed} | {outside} | {row['search_seconds']:.0f} | {told} |"


def row_of(original, options):
    saved, folder = options.out / f"{original.stem}.json", options.out / original.stem
    row = json.loads(saved.read_text()) if saved.exists() else {}
    if not row:
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(original.parent, folder, ignore=shutil.ignore_patterns(".git"))
        row = optimize(folder / original.name, options.flags)
        saved.write_text(json.dumps(row))
    if not row.get("outside"):
        row["outside"] = from_outside(folder / original.name, row["result"], options.longest)
        saved.write_text(json.dumps(row))
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--flags", default="", help="for tc-optimize")
    parser.add_argument("--longest", type=float, default=120, help="time from outside only originals this short")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for path in [arguments.folder / f"{name}.py" for name in arguments.names] or sorted(arguments.folder.glob("*.py")):
        print(line(path.stem, row_of(path, arguments)), flush=True)
