"""Isolates a trial, starts the script's process, and reads its files once all of its processes have ended.

This process never runs the script. It stays behind as a watchdog. With namespaces, its child is the first process of
the new family and does the rest.
"""

import dataclasses
import os
import re
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn

from . import host_memory, user_frames
from . import main as script_process
from .capture import left_behind
from .capture.notebook_cells import is_notebook
from .containment import folder_copy, landlock, namespaces, process_tree
from .containment.changed_files import ChangedFiles
from .containment.places import Places
from .containment.real_copy import RealCopy, States, states_of
from .protocol import COMMAND_VARIABLE, HARNESS_FAILED, RECORD_FILE, SCRIPT_RECORD_FILE, Record, TrialPlan
from .record_files import load_plan, read_fields, write_fields

_PATH_IN_QUOTES = re.compile(rb"""["']((?:/|~/|\.\./)[^"'\n{%*]+)""")
# Of a linked folder, so many levels are watched.
_WATCHED_DEPTH = 8


def _named_places(plan: TrialPlan) -> list[Path]:
    """Find the paths that the source and the arguments name, which may lie outside the project."""
    sources = (Path(path).read_bytes() for path in plan.sources.values())
    words = [os.fsdecode(word) for source in sources for word in _PATH_IN_QUOTES.findall(source)]
    words += [word.rpartition("=")[2] for word in plan.args if os.sep in word]
    paths = (Path(os.path.realpath(os.path.expanduser(word))) for word in words if "\0" not in word)
    return [path for path in paths if len(path.parts) > 2]


def _changed_sources(plan: TrialPlan) -> dict[str, bytes]:
    """Return, by path, what the candidate has and the disk has not. Spawned workers read the script from there."""
    # A delivered script leaves the user's modules alone, and a worker that does not load the copies gains nothing.
    own = (name for name in plan.sources if name not in plan.copies.values() and not is_notebook(name))
    names = {name: name for name in own} | plan.copies
    folder, found = os.path.dirname(plan.script), {}
    for name, module in names.items():
        path = Path(os.path.realpath(os.path.join(folder, os.path.dirname(name))), os.path.basename(name))
        if module in plan.sources:
            content = Path(plan.sources[module]).read_bytes()
            if not (path.is_file() and path.read_bytes() == content):
                found[str(path)] = content
    return found


class Supervisor:
    def __init__(self, plan: TrialPlan) -> None:
        self.started, self.command = time.perf_counter(), int(os.environ.pop(COMMAND_VARIABLE, os.getppid()))
        self.plan, self.places = plan, Places(plan)
        self.project = [os.path.dirname(plan.script), os.getcwd()]
        self.copy: RealCopy | None = None
        self.watched: list[tuple[list[str], int]] = []  # real paths that nothing protects, with a depth
        os.mkdir(self.places.root)

    def _end(self, record: Record) -> NoReturn:
        write_fields(Path(self.plan.scratch, RECORD_FILE), dataclasses.asdict(record))
        os._exit(1)

    def _enter_namespaces(self) -> None:
        # Linux cannot copy up a folder of another user, so those above the project are made here.
        for folder in self.project:
            os.makedirs(self.places.root + folder, exist_ok=True)
        for path, content in _changed_sources(self.plan).items():
            os.makedirs(self.places.root + os.path.dirname(path), exist_ok=True)
            Path(self.places.root + path).write_bytes(content)
        named = [Path(os.path.realpath(os.path.expanduser("~"))), *_named_places(self.plan)]
        try:
            namespaces.enter(self.plan.allow_network)
            if first := os.fork():
                process_tree.watch_command(self.command, self.plan.deadline)
                os._exit(process_tree.wait_for(first))
            process_tree.die_with_parent()
            if not self.plan.allow_network:  # NCCL starts over TCP, also on one node, and no other interface is left
                os.putenv("NCCL_SOCKET_IFNAME", "lo")
            namespaces.mount_overlays(Path(self.places.root), self.places.writable, [*map(Path, self.project)], named)
        except OSError as error:
            self._end(Record(ending="unisolated", message=str(error)))

    def _enter_copy(self) -> None:
        plan, copy = self.plan, RealCopy(self.places)
        copy.build(self.project)
        for path, content in _changed_sources(plan).items():
            (place := Path(copy.route(path, "name"))).unlink(missing_ok=True)
            place.write_bytes(content)
        named = [str(path) for path in _named_places(plan) if not self.places.is_private(str(path))]
        is_confined = plan.isolation == "landlock" and landlock.confine(self.places.writable, plan.allow_network)
        if is_confined:
            self.watched = [([path for path in named if path.startswith("/dev/shm/")], 1)]
        else:
            self.watched = [(copy.linked, _WATCHED_DEPTH), (named, 1)]
        isolation = plan.isolation if is_confined else "copy"
        self.copy, self.plan = copy, dataclasses.replace(plan, script=copy.root + plan.script, isolation=isolation)
        folder_copy.roots.append(copy.root)
        os.chdir(copy.root + os.getcwd())
        os.environ.update(PWD=os.getcwd(), JOBLIB_TEMP_FOLDER=os.path.join(plan.scratch, "tmp"))
        process_tree.adopt_orphans()

    def _real_states(self) -> States:
        return {path: state for paths, depth in self.watched for path, state in states_of(paths, depth).items()}

    def run(self) -> None:
        """Return only in the script's process, so that it ends as any Python does."""
        self._enter_namespaces() if self.plan.isolation == "namespaces" else self._enter_copy()
        files, real = ChangedFiles(self.places.root, is_overlay=not self.copy), self._real_states()
        overhead = time.perf_counter() - self.started
        if not (script := os.fork()):
            return script_process.run(self.plan, self.places, self.copy)
        if self.copy:
            process_tree.watch_command(self.command, self.plan.deadline)
        try:
            status = process_tree.wait_for(script)
            self._conclude(script, files, real, overhead)
            os._exit(status)
        finally:
            traceback.print_exc()
            self._end(Record(ending="harness", message=HARNESS_FAILED.format(repr(sys.exc_info()[1]))))

    def _conclude(self, script: int, files: ChangedFiles, real: States, overhead: float) -> None:
        path = Path(self.plan.scratch, SCRIPT_RECORD_FILE)
        fields = read_fields(path) if path.exists() else {}
        is_finished = fields.get("ending") == "finished"
        has_ended = process_tree.wait_for_the_rest(process_tree.LINGER_SECONDS if is_finished else 0.0)
        started = time.perf_counter()
        if changed := sorted(path for path, _ in real.items() ^ self._real_states().items()):
            message = (
                f"{changed[-1]} changed while the script ran, outside the trial's copy of the project. This system "
                "cannot contain writes there by native code or workers, so check that file. If the script wrote it, "
                "make it write to a relative path in a small folder. If another program did, let that end first."
            )
            self._end(Record(ending="refused", message=message))
        if is_finished and not has_ended:
            message = (
                f"a process that the script started was still running {process_tree.LINGER_SECONDS:.0f} s after its "
                "end, so its outputs are not known. Make the script wait for that process, or end it."
            )
            fields |= {"ending": "refused", "message": message}
        elif is_finished and self.plan.observe and not self.plan.measured_call:
            after_cut = fields["cut"]
            items = left_behind.items(self.plan, self.places, files, script)
            fields["items"] += [dataclasses.asdict(item) | {"after_cut": after_cut} for item in items]
        if fields:
            fields |= {"isolation": self.plan.isolation, "overhead": overhead + time.perf_counter() - started}
            write_fields(path.with_name(RECORD_FILE), fields)


def main(plan_file: str) -> None:
    host_memory.volunteer_for_oom_killer()
    plan = load_plan(plan_file)
    if plan.mirror:
        folder_copy.enter(*plan.mirror, user_frames.is_library)
    Supervisor(plan).run()
