"""The process of a background run: the command line, with its trials kept and an eye on the stop file."""

import os
import shutil
import signal
import sys
import threading
import time

from ...probes.running.runner import Runner
from ...probes.running.trial_cache import TrialCache
from ..assistant.background_run import LOOK_SECONDS, Run
from .main import INTERRUPTED, main


def _watch(run: Run) -> None:
    time.sleep(LOOK_SECONDS)  # until the command handles the signal
    # With its folder gone, nobody could stop the run or read its result.
    while (run / "lock").exists() and not (run / "stop").exists():
        time.sleep(LOOK_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)


def work(run: Run, words: list[str]) -> None:
    Runner.cache = TrialCache(run / "trials")
    code = main(["--json", *words])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdout.flush()
    if code == INTERRUPTED:
        (run / "stop").touch()
    if not (run / "stop").exists():
        shutil.rmtree(run / "trials", ignore_errors=True)
    (run / "exit").write_text(str(code))


if __name__ == "__main__":
    threading.Thread(target=_watch, args=(Run.here(),), daemon=True).start()
    work(Run.here(), sys.argv[1:])
