"""Builds the C++ library for the CPU at hand on first use, and caches it.

Run this file with a precision, such as `float32`, to build ahead of time. It imports neither JAX nor its own package.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

SOURCES = Path(__file__).with_name("cpp")
CACHE_BESIDE_SOURCE = Path(__file__).with_name("cache")

# From the fastest down: the bytes of a vector, the CPU features as NumPy names them, and the compiler's flags.
INSTRUCTION_SETS = {
    "avx512": (64, ["AVX512F", "AVX512DQ", "FMA3", "POPCNT"], "-mavx512f -mavx512dq -mfma -mpopcnt"),
    "avx2": (32, ["AVX2", "FMA3", "POPCNT"], "-mavx2 -mfma -mpopcnt"),
    "portable": (16, [], ""),
}
_FLAGS = (
    "-std=c++17 -O2 -Wall -Wextra -Wno-psabi -shared -fPIC -pthread -fvisibility=hidden "
    "-fno-exceptions -fno-math-errno -fno-strict-aliasing -ffp-contract=fast"
)


class BuildError(RuntimeError):
    """The library cannot be built here. The message gives the cause."""


def available_instruction_sets() -> list[str]:
    return [name for name, (_, needs, _) in INSTRUCTION_SETS.items() if all(map(__cpu_features__.get, needs))]


def instruction_set() -> str:
    """Return the fastest that this CPU has, unless TC_RUNTIME_INSTRUCTIONS names another."""
    available = available_instruction_sets()
    name = os.environ.get("TC_RUNTIME_INSTRUCTIONS") or available[0]
    if name not in available:
        raise ValueError(f"This CPU cannot run TC_RUNTIME_INSTRUCTIONS={name}. Choose from {', '.join(available)}.")
    return name


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tc_runtime")


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def _options(real: str, instructions: str) -> list[str]:
    vector_bytes, _, flags = INSTRUCTION_SETS[instructions]
    defines = [f"-DREAL={'float' if real == 'float32' else 'double'}", f"-DVECTOR_BYTES={vector_bytes}"]
    return [*_FLAGS.split(), *flags.split(), *defines, *shlex.split(os.environ.get("TC_RUNTIME_CXXFLAGS", ""))]


@functools.cache
def _sources_digest() -> bytes:
    return _digest(*(path.read_bytes().replace(b"\r\n", b"\n") for path in sorted(SOURCES.glob("*.[ch]*")))).encode()


def _stem(real: str, instructions: str) -> str:
    """Name a library by all that decides whether it fits, since a cluster's nodes differ and share one disk."""
    facts = (_options(real, instructions), sys.platform, platform.machine(), platform.libc_ver())
    key = _digest(repr(facts).encode(), importlib.metadata.version("jaxlib").encode(), _sources_digest())
    return f"{real}-{instructions}-{key}"


def _is_whole(path: Path) -> bool:
    """Loading a truncated library would kill the process, so its name ends in a checksum."""
    return os.access(path, os.R_OK) and path.stem.endswith(_digest(path.read_bytes()))


def cached(folder: Path, real: str, instructions: str) -> Path | None:
    paths = folder.glob(f"{_stem(real, instructions)}-*.so") if os.access(folder, os.R_OK | os.X_OK) else ()
    return next(filter(_is_whole, paths), None)


def caches() -> tuple[Path, Path]:
    return CACHE_BESIDE_SOURCE, user_cache()


def all_cached(real: str, instructions: str) -> list[Path]:
    return [path for folder in caches() if (path := cached(folder, real, instructions))]


def _compilers() -> list[list[str]]:
    commands = [shlex.split(os.environ.get("CXX", "")), ["g++"], ["clang++"], ["c++"]]
    return [command for command in commands if command and shutil.which(command[0])]


def compiled(real: str, instructions: str) -> bytes:
    """Return the content of a newly built library."""
    jaxlib = importlib.util.find_spec("jaxlib")
    assert jaxlib and jaxlib.origin
    headers = ["-isystem", str(Path(jaxlib.origin).with_name("include"))]
    cause = "no C++ compiler was found"
    for compiler in _compilers():
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "engine.so")
            command = [
                *compiler,
                *_options(real, instructions),
                *headers,
                str(SOURCES / "engine.cc"),
                "-o",
                str(output),
            ]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
            if not done.returncode:
                return output.read_bytes()
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        cause = f"{compiler[0]} failed: {errors[0] if errors else f'exit status {done.returncode}'}"
    raise BuildError(cause)


def cached_or_compiled(real: str, instructions: str) -> bytes:
    paths = all_cached(real, instructions)
    return paths[0].read_bytes() if paths else compiled(real, instructions)


def store(content: bytes, folder: Path, real: str, instructions: str) -> Path:
    """Put a library into a cache. It appears whole or not at all, so processes may do this at the same time."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{_stem(real, instructions)}-{_digest(content)}.so"
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        for target, data in ((folder / ".gitignore", b"*\n"), (path, content)):
            Path(drafts, target.name).write_bytes(data)
            os.replace(Path(drafts, target.name), target)
    return path


def ensure_in(folder: Path, real: str) -> Path:
    """Return the library in that cache, which is copied from another cache or built if it is missing."""
    instructions = instruction_set()
    return cached(folder, real, instructions) or store(
        cached_or_compiled(real, instructions), folder, real, instructions
    )


if __name__ == "__main__":
    try:
        # Also beside an installed runtime, which then needs no build in a batch job with another home folder.
        for folder in map(Path, sys.argv[2:]) if sys.argv[2:] else reversed(caches()):
            if folder != CACHE_BESIDE_SOURCE or os.access(folder.parent, os.W_OK):
                print(ensure_in(folder, sys.argv[1]))
    except (BuildError, OSError) as error:
        sys.exit(f"The native engine cannot be built: {error}.")
