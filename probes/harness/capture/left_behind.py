"""Collects the outputs that are known only once a trial's processes have ended: files, and the text of workers."""

import os
from pathlib import Path

from ..containment.changed_files import ChangedFiles
from ..containment.folder_copy import plain
from ..containment.places import Places
from ..determinism.random_names import without_dates
from ..protocol import NUMBERS_FILE, OTHER_STDOUT_FILE, Item, TrialPlan
from .file_notes import FileNote, load_notes
from .number_table import Numbers
from .printed_text import Unrounder
from .written_files import items_of_file, items_of_lines


def items(plan: TrialPlan, places: Places, files: ChangedFiles, pid: int) -> list[Item]:
    """Return the items, whose numbers are added to those that the script's process `pid` has saved."""
    changes = [(path, change) for path, change in files.changes() if places.is_output(path)]
    printed = Path(plan.scratch, OTHER_STDOUT_FILE).read_text(errors="backslashreplace")
    if not changes and not printed:
        return []
    import numpy as np

    numbers, notes = Numbers(), load_notes(plan.scratch)
    with np.load(Path(plan.scratch, NUMBERS_FILE)) as saved:
        numbers.add("", "", saved["values"], saved["steps"])
    # Workers print in any order.
    lines = sorted(Unrounder().lines(without_dates(printed)), key=lambda line: (line.words, line.values))
    found = items_of_lines("other stdout", lines, numbers)
    sources = [Path(path).read_bytes() for path in plan.sources.values()]
    for path, change in changes:
        channel, file = f"file {places.name_of(path, pid)}", Path(places.root + path)
        found.append(numbers.add(channel, change))
        if change == "linked":
            found.append(numbers.add(channel, places.name_of(os.readlink(file), pid)))
        elif change != "written" or not os.access(file, os.R_OK):
            continue
        elif any(file.stat().st_size == len(source) and file.read_bytes() == source for source in sources):
            found.append(numbers.add(channel, "a copy of the source"))
        elif (note := notes.get(plain(path), FileNote())).is_described:
            found += items_of_lines(channel, note.lines, numbers)
        else:
            found += items_of_file(channel, file, numbers, note)
    numbers.save(os.path.join(plan.scratch, NUMBERS_FILE))
    return found
