"""The versions and the hardware that figures were measured with."""

from importlib import metadata

from ...probes.running.interpreter import Interpreter
from ...probes.running.machine import hardware


def describe(devices: str) -> dict[str, str]:
    versions = {"tc-optimize": metadata.version("tc-optimize")} | Interpreter.own().versions
    return versions | {"machine": hardware(), "devices": devices or "cpu"}
