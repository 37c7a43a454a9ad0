import importlib.metadata as metadata
import os
import subprocess
import sys


def add_xla_flag(flag: str, known_to: str) -> None:
    """Add a flag to XLA_FLAGS if this XLA knows it, since an unknown one would end the process."""
    if [found.version for found in metadata.distributions(name="jaxlib")][:1] != [known_to]:
        test = [sys.executable, "-c", "from jaxlib import xla_client; xla_client.CompileOptions()"]
        if subprocess.run(test, env={**os.environ, "XLA_FLAGS": flag}, capture_output=True).returncode:
            print(f"This version of XLA does not know {flag}, so the script runs without it.", file=sys.stderr)
            return
    os.environ["XLA_FLAGS"] = f"{flag} {os.environ.get('XLA_FLAGS', '')}"
