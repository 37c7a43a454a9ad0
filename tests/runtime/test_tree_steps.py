"""The kernel that follows a tree, and the file that holds one."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from tc_optimize.contraction.network import Network, Tree
from tc_optimize.probes.errors import UsageError
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.rules.contraction import _tree_file
from tc_optimize.rewriters.runtime.trees import execute
from tc_optimize.rewriters.runtime.trees.execute import Contraction
from tc_optimize.skill.output.write_files import Outputs, finished_script

STORED = Path(__file__).parents[1] / "data" / "trees_version_1.json"
TREES = {Network(((0, 1), (1, 2), (2, 0, 3)), (3,), (2, 3, 2, 2)): Tree(((0, 1), (2, 3)), (1,))}


@pytest.mark.parametrize(("held", "tiny"), [(2**14, 64), (2, 4)])
def test_any_order_and_any_slices_give_what_einsum_gives(monkeypatch, held, tiny):
    """With hyperedges, traces, scalars, outer products and indices that only one tensor has."""
    monkeypatch.setattr(execute, "HELD_ELEMENTS", held)
    monkeypatch.setattr(execute, "TINY_PRODUCTS", tiny)
    draw, values = random.Random(1), np.random.default_rng(1)
    for _ in range(200):
        sizes = draw.choices([1, 2, 2, 3], k=7)
        inputs = [draw.choices(range(7), k=draw.randrange(5)) for _ in range(draw.randint(1, 6))]
        used = sorted({index for term in inputs for index in term})
        chosen = draw.sample(used, draw.randint(0, len(used)))
        output, sliced = chosen[::2], chosen[1::2]
        left, steps = list(range(len(inputs))), []
        while len(left) > 1:
            steps.append(draw.sample(left, 2))
            left = [x for x in left if x not in steps[-1]] + [len(inputs) + len(steps) - 1]
        tensors = [np.exp(7j * values.random([sizes[index] for index in term])) for term in inputs]
        expected = np.einsum(*(x for pair in zip(tensors, inputs, strict=True) for x in pair), output)
        found = Contraction(inputs, output, sizes, steps, sliced).on_numpy(tensors)
        np.testing.assert_allclose(found, expected, atol=1e-10, strict=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_version_1_opens_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "trees.json").write_text(STORED.read_text(), encoding, newline="\r\n")
    assert _tree_file.read(path) == TREES


def changed(**members):
    document = json.loads(STORED.read_text())
    for key, value in members.items():
        (document if key in document else document["networks"][0])[key] = value
    return json.dumps(document)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (STORED.read_text()[:-30], "line 7, column"),
        ("[" * 100_000, "recursion"),
        ("[]", "format"),
        (changed(version=2), "version: 2 is newer"),
        (changed(slices=[]), "networks[0]: the key 'slices' is unknown"),
        (changed(steps=[[0, 1], [1, 3]]), "networks[0].steps[1]"),
        (changed(steps=[[0, 1]]), "networks[0].steps: the steps leave 2"),
        (changed(inputs=[[0], [9], [1]]), "networks[0].inputs[1][0]"),
        (changed(sizes=[2, 3, 2, True]), "networks[0].sizes[3]"),
        (changed(sliced=[3]), "networks[0].sliced"),
        (changed(sliced=[1, 1]), "networks[0].sliced"),
        (changed(sizes=[2, 3, 2, 2, 5], sliced=[4]), "networks[0].sliced"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_the_file_and_the_place(tmp_path, text, place):
    (path := tmp_path / "trees.json").write_text(text)
    with pytest.raises(UsageError) as raised:
        _tree_file.read(path)
    assert str(path) in str(raised.value)
    assert place in str(raised.value)


def test_the_delivered_file_is_used_again_and_an_edited_one_is_not_replaced(tmp_path):
    (script := tmp_path / "run.py").write_text("")
    best = Candidate(script, b"pass\n", {"run_trees.json": _tree_file.dumps(TREES)})
    Outputs(script, force=False).write("report", finished_script(best, []))
    path = tmp_path / "run_trees.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    Outputs(script, force=False).check()
    assert _tree_file.beside(script) == TREES
    path.write_bytes(path.read_bytes().replace(b'"sliced":[1]', b'"sliced":[]'))
    with pytest.raises(UsageError, match="has edits"):
        Outputs(script, force=False).check()
    assert _tree_file.beside(script) == {}
