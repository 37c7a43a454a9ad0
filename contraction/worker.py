"""A process of the pool. It may run in the user's Python, so it needs only the standard library."""

import contextlib
import sys
from multiprocessing.connection import Connection

from ..probes.harness.containment.process_tree import die_with_parent
from ..probes.harness.host_memory import volunteer_for_oom_killer


def _serve(connection: Connection) -> None:
    if sys.platform == "linux":
        die_with_parent()
    volunteer_for_oom_killer()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, task = connection.recv()
            connection.send(function(task))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
