"""Starting Ray looks for an outside address and asks cloud metadata services, so tests do it only without a network."""

import os

import psutil


def why_not_isolated():
    """`make test-cluster` notes the network namespace that it leaves."""
    outer = os.environ.get("OUTER_NETWORK")
    if not outer or outer == os.readlink("/proc/self/ns/net"):
        return "this is no network namespace of its own"
    up = sorted(name for name, facts in psutil.net_if_stats().items() if "up" in facts.flags.split(","))
    return "" if up == ["lo"] else f"only the loopback interface may be up, and these are: {up}"
