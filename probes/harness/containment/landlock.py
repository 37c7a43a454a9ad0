"""Lets Linux refuse writes and connections, in a trial that can have no namespaces."""

import os
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from .linux import call, prctl

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = 1
_PATH_BENEATH, _NETWORK_PORT = 1, 2
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _REMOVE_FILE, _MAKE_FILE = 1 << 1, 1 << 5, 1 << 8
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_CONNECT_TCP = 1 << 1
# Landlock knows ports and not hosts. Linux gives these to a server that asks for any, as NCCL does.
_PORTS_OF_OWN_SERVERS = range(32768, 61000)


def _version() -> int:
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _QUERY_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def confine(writable: Sequence[str], allow_network: bool) -> bool:
    """Confine this process and all that it starts. Return False if the system cannot."""
    if (version := _version()) < 2:  # the first version forbids every rename between folders
        return False
    file_writes = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    all_writes = file_writes | _REMOVE_AND_MAKE | _REFER
    network = _CONNECT_TCP if version >= 4 and not allow_network else 0
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("QQ", all_writes, network), 16, 0)
    rights = {str(x): file_writes for x in Path("/dev").iterdir() if not x.is_symlink()} | {"/proc": file_writes}
    # The semaphores of every process pool are files there.
    rights["/dev/shm"] = file_writes | _REMOVE_FILE | _MAKE_FILE
    for path, allowed in (rights | dict.fromkeys(writable, all_writes)).items():
        if os.path.exists(path):
            descriptor = os.open(path, os.O_PATH)
            call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
            os.close(descriptor)
    for port in _PORTS_OF_OWN_SERVERS if network else ():
        call("syscall", _ADD_RULE, ruleset, _NETWORK_PORT, struct.pack("QQ", network, port), 0)
    prctl(_NO_NEW_PRIVILEGES, 1)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    return True
