"""No test reads the tuning spec of whoever runs it."""

import pytest


@pytest.fixture(autouse=True)
def _no_users_spec(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no configuration"))
