"""The environment variables of a trial."""

import os
import re
import shutil
import site
from collections.abc import Mapping
from pathlib import Path

# What decides where the libraries are, and how they compute. No pattern here may match the name of a credential.
_ALLOWED = re.compile(
    r"PATH|LANG|LC_\w+|TZ|PYTHON(PATH|HOME|UTF8|IOENCODING|NOUSERSITE)|(DY)?LD_LIBRARY_PATH|(JAX|XLA|OMP|TC_RUNTIME)_\w+"
    r"|[A-Z]+_NUM_THREADS|[A-Z]+_VISIBLE_DEVICES|CUDA_(HOME|PATH|DEVICE_ORDER)|TF_CPP_MIN_LOG_LEVEL|RUST_MIN_STACK"
    r"|(NCCL|NVIDIA)_(?!\w*(KEY|TOKEN|SECRET|PASS|CREDENTIAL))\w+"
)
# What describes one machine or one of its processes, and would be wrong on another.
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|HOSTNAME|TE?MP(DIR)?|MPLCONFIGDIR|(DY)?LD_\w+|[A-Z]+_VISIBLE_DEVICES|(ANTHROPIC|RAY|SSH|XDG)_\w+"
)


def portable(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that go with a trial to another machine."""
    kept = {name: value for name, value in variables.items() if not _OF_THE_MACHINE.fullmatch(name)}
    if kept.get("PYTHONPATH"):
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, kept["PYTHONPATH"].split(os.pathsep)))
    return kept


def cache_settings(folder: str | None) -> dict[str, str]:
    """Return the variables that keep JAX's persistent compilation cache in a folder, or turn it off."""
    if folder is None:
        return {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    return {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": folder,
        # By default JAX leaves out what compiles within a second, which is most of a script's programs.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


def trial_variables(folder: Path, added: dict[str, str], untrusted: bool) -> dict[str, str]:
    """Return the environment of the trial in `folder`, whose parent is the scratch space of the command."""
    kept = {name: value for name, value in (os.environ | added).items() if not name.startswith("ANTHROPIC_")}
    fonts = folder.parent / "matplotlib"
    if not fonts.exists():
        _copy_matplotlib_settings(kept, fonts)
    kept["MPLCONFIGDIR"] = str(fonts)
    if untrusted:
        kept = {name: value for name, value in kept.items() if _ALLOWED.fullmatch(name)} | _own_folders(folder, fonts)
    return kept | {
        "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would write the index
        "MPLBACKEND": "Agg",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "TMPDIR": str(folder / "tmp"),
    }


def _copy_matplotlib_settings(variables: Mapping[str, str], target: Path) -> None:
    """Give the trials one folder with the user's styles and font list, whose building would be timed in each."""
    target.mkdir()
    usual = (("XDG_CACHE_HOME", ".cache"), ("XDG_CONFIG_HOME", ".config"))
    folders = [Path(variables.get(name) or Path.home() / default, "matplotlib") for name, default in usual]
    for folder in [Path(variables["MPLCONFIGDIR"])] if variables.get("MPLCONFIGDIR") else folders:
        for path in (
            x for name in ("fontlist*.json", "matplotlibrc", "stylelib/*.mplstyle") for x in folder.glob(name)
        ):
            (copy := target / path.relative_to(folder)).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)


def _own_folders(folder: Path, fonts: Path) -> dict[str, str]:
    """Give an untrusted trial a home of its own, so that it cannot leave its answers for the next."""
    for name in ("home", "matplotlib"):
        (folder / name).mkdir()
    for font_list in fonts.glob("fontlist*.json"):
        shutil.copy(font_list, folder / "matplotlib")
    return {
        "HOME": str(folder / "home"),
        "MPLCONFIGDIR": str(folder / "matplotlib"),
        "PYTHONUSERBASE": site.getuserbase(),
    }
