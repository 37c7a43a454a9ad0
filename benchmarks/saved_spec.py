"""The time of a run with a saved spec, over that of the run which saved it.

python saved_spec.py [SCRIPT] [--edited]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "ising_vqe.py"
MOST_SHARE = 1 / 3


def seconds_of(name: str, script: Path, *options: str) -> float:
    """Of the whole command, which must deliver a verified and faster script."""
    # Matplotlib's font list stays where it is, or the first run would also pay for building it.
    fonts = os.environ.get("MPLCONFIGDIR") or str(Path.home() / ".cache" / "matplotlib")
    folders = {"XDG_CACHE_HOME": str(script.parent), "XDG_CONFIG_HOME": str(script.parent), "MPLCONFIGDIR": fonts}
    command = [sys.executable, "-m", "tc_optimize", script.name, "--json", *options]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=script.parent, env=os.environ | folders, stdout=subprocess.PIPE, check=True)
    seconds, result = time.perf_counter() - started, json.loads(done.stdout)
    if not (result["verdict"] == "equal" and result["faster"] and result["confirmed"]):
        sys.exit(f"{name}: no verified gain. {result['reason']}")
    kept = ", ".join(x["hypothesis"]["rule"] for x in result["attempts"] if x["outcome"] == "kept")
    numbers = sum(check["numbers"] for kind in ("functions", "outputs") for check in result["verification"][kind])
    print(f"{name}: {seconds:.0f} s; {result['speedup']:.1f}x by {kept}; {numbers} numbers compared", flush=True)
    return seconds


def main(script: Path, edited: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(script, folder))
        first = seconds_of("first run", copy, "--save-spec", "saved.toml")
        share = seconds_of("with the spec", copy, "--spec", "saved.toml") / first
        print(f"  {share:.2f} of the first run", flush=True)
        if edited:
            copy.write_bytes(copy.read_bytes() + b'\nprint("done")\n')
            print(f"  {seconds_of('after an edit', copy, '--spec', 'saved.toml') / first:.2f} of the first run")
    if share > MOST_SHARE:
        sys.exit("The second run took more than a third of the first one's time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", nargs="?", type=Path, default=EXAMPLE, help="one that needs no other file")
    parser.add_argument("--edited", action="store_true", help="also run with the spec after editing the script")
    main(**vars(parser.parse_args()))
