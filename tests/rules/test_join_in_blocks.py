"""The rule for long lists of arrays, and how trials get past them."""

import jax.numpy as jnp
import numpy as np
import pytest

from tc_optimize.rewriters.rules.jit import join_in_blocks
from tc_optimize.rewriters.snippets.joined_in_blocks import joined_in_blocks

from support.rule_harness import Study

SOURCE = """
c = tc.Circuit(1)
c.h(0)
ROWS = [c.state().real * k for k in range(7)] * 300


def history():
    return K.stack(ROWS, axis=1)[1, 1020:1030]


def short():
    return jnp.stack(ROWS[:5]).sum()


def on_the_host():
    return np.stack(ROWS).sum()


print(history(), short(), on_the_host())
"""


def test_a_long_list_is_projected_in_a_trial_and_joined_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(join_in_blocks, "LEAST_SECONDS", 1e-9)
    study = Study(tmp_path, join_in_blocks.RULE, SOURCE)
    assert study.record.skipped_staging > 0
    assert "joined_in_blocks(K.stack)(ROWS, axis=1)" in study.after("history")
    assert not study.proposals("on_the_host")
    study.assert_same_numbers(["history"])
    monkeypatch.undo()
    assert not study.under(join_in_blocks.RULE).proposals("short")


@pytest.mark.parametrize(
    ("name", "options"), [("stack", {"axis": -1}), ("concatenate", {"axis": None}), ("hstack", {}), ("vstack", {})]
)
def test_blocks_give_the_same_array(name, options):
    rows = np.arange(260, dtype="float32").reshape(130, 2)
    found = joined_in_blocks(getattr(jnp, name))(list(jnp.asarray(rows)), **options)
    np.testing.assert_array_equal(found, getattr(np, name)(list(rows), **options), strict=True)


def test_arrays_of_other_libraries_are_joined_as_before():
    assert type(joined_in_blocks(np.stack)([np.ones(2)] * 200)) is np.ndarray
