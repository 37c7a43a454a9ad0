"""No test reads the tuning spec or the active environment of whoever runs it."""

import pytest


@pytest.fixture(autouse=True)
def _no_users_spec(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no configuration"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
