"""Reading, linking and writing tuning specs. Nothing runs here."""

import dataclasses
import os
import re
import textwrap
from pathlib import Path

import pytest

from tc_optimize import UsageError
from tc_optimize.skill.specs import writer
from tc_optimize.skill.specs.file_format import LARGEST_SPEC_BYTES, Circumstances, Entry
from tc_optimize.skill.specs.names import SpecStep
from tc_optimize.skill.specs.resolve import link, load

STORED = Path(__file__).parents[1] / "data" / "spec_version_1.toml"
LAPTOP = Circumstances("cpu", "cpu", cores=4, memory_gb=16, qubits=12, depth=30)
SERVER = Circumstances("NVIDIA H100", "gpu", cores=16, memory_gb=128, qubits=20, depth=30)
LEVEL = "--xla_backend_optimization_level"


def spec(path, *entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("version = 1\n" + "".join(f"[[tuning]]\n{entry}\n" for entry in entries))
    return path


def linked(script, *given, run=LAPTOP, **options):
    return link(load(script, given), script, run, **options)


@pytest.mark.parametrize("saved_as", [lambda text: text, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")])
def test_the_stored_sample_of_version_1_opens_whole(tmp_path, saved_as):
    (path := tmp_path / "spec.toml").write_bytes(saved_as(STORED.read_bytes()))
    tuning = linked(tmp_path / "studies/vqe.py", path, run=SERVER)
    assert [(x.action, x.name) for x in tuning.decisions[:-1]] == [
        ("pin", "pauli_sum:mvp"),
        ("pin", "--xla_gpu_autotune_level=0"),
        ("order", "scan_layers:default"),
        ("order", "jit"),
        ("order", str(tmp_path / "grid_trees.json")),
        ("forbid", "compiler"),
        ("forbid", "scan_layers:checkpoint"),
        ("forbid", "--xla_disable_hlo_passes"),
    ]
    assert tuning.winners == [
        SpecStep("compiler", "compile time", "tc.Circuit(sites)"),
        SpecStep("step_jit", "", "for step in range(201):"),
        SpecStep("xla_flags", f"{LEVEL}=0", ""),
    ]
    assert [file.name for file in tuning.tree_files] == ["grid_trees.json", "spec_trees_0a1b2c3d.json"]
    assert tuning.fingerprint == "0123456789abcdef"
    assert set(Entry.model_fields) >= set(re.findall(r"(?m)^(\w+) =", STORED.read_text())) - {"version"}


def test_the_manuals_examples_are_valid(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/specs.md").read_text(), re.S)
    assert examples
    for example in examples:
        (tmp_path / "tc-optimize.toml").write_text(example)
        assert load(tmp_path / "run.py")[0].entries


@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        ('script = "v*.py"', True),
        ('script = "studies/*"', True),
        ('script = "./vqe.py"', False),
        ('script = "qaoa.py"', False),
        ('script = "studies/"', True),
        ('script = "**/studies/**/vqe.py"', True),
        ('script = "/*/studies/vqe.py"', True),
        ('device = "*h100"', True),
        ('device = "gpu"', True),
        ('device = "cpu"', False),
        ("qubits = { min = 20, max = 20 }", True),
        ("qubits = { max = 19 }", False),
        ("depth = { min = 31 }", False),
        ("cores = { min = 16 }\nmemory_gb = { max = 64 }", False),
    ],
)
def test_an_entry_applies_by_script_hardware_and_size(tmp_path, condition, applies):
    spec(tmp_path / "tc-optimize.toml", f'{condition}\nforbid = ["jit"]')
    assert linked(tmp_path / "studies/vqe.py", run=SERVER).selects("jit") != applies
    assert linked(tmp_path / "studies/vqe.py", run=None).selects("jit") != (applies and "script" in condition)


def test_a_pattern_leaves_the_specs_folder_only_where_it_says_so(tmp_path):
    given = spec(tmp_path / "a/a.toml", 'script = "*/*"\nforbid = ["jit"]', 'script = "../b/*"\nforbid = ["vmap"]')
    assert [x.name for x in linked(tmp_path / "b/run.py", given).decisions] == ["vmap"]


def test_the_order_is_options_given_files_project_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    user = spec(tmp_path / "home/tc-optimize/spec.toml", 'pin = ["vmap"]\nforbid = ["su4", "cmz"]')
    project = spec(tmp_path / "lab/tc-optimize.toml", 'forbid = ["vmap", "jit"]\norder = ["su4"]')
    first, second = spec(tmp_path / "1.toml", 'pin = ["jit"]'), spec(tmp_path / "2.toml", 'forbid = ["jit"]')
    script = tmp_path / "lab/deep/run.py"
    assert [x.path for x in load(script, [first, second, first])] == [first, second, project, user]

    def left(*given, **options):
        return [rule for rule in ("jit", "vmap", "su4", "cmz") if linked(script, *given, **options).selects(rule)]

    assert left() == ["su4"]
    assert left(first, second) == ["jit", "su4"]
    assert left(second, first) == left(first, skip=["jit"]) == ["su4"]
    assert "cmz" in left(only=["cmz"])
    overruled = [(x.source, x.name, x.overruled_by) for x in linked(script).decisions if x.overruled_by]
    assert overruled == [(str(user), "vmap", str(project)), (str(user), "su4", str(project))]


def test_a_projects_spec_is_not_sought_above_its_repository(tmp_path):
    spec(tmp_path / "tc-optimize.toml", 'forbid = ["jit"]')
    (tmp_path / "lab/.git").mkdir(parents=True)
    assert load(tmp_path / "lab/run.py") == []


@pytest.mark.parametrize(
    ("entries", "banned", "preferred"),
    [
        (['forbid = ["pauli_sum"]\npin = ["pauli_sum:MVP"]'], ["pauli_sum:coo"], ["pauli_sum:mvp"]),
        (['forbid = ["pauli_sum"]', 'pin = ["pauli_sum:mvp"]'], ["pauli_sum:coo", "pauli_sum:mvp"], []),
        (['pin = ["pauli_sum:mvp"]', 'pin = ["pauli_sum:coo"]'], [], ["pauli_sum:mvp"]),
        (['forbid = ["pauli_sum:mvp"]', 'pin = ["pauli_sum"]'], ["pauli_sum:mvp"], ["pauli_sum"]),
        ([f'forbid = ["{LEVEL}"]', f'pin = ["{LEVEL}=0"]'], [f"{LEVEL}=0"], []),
        ([f'pin = ["{LEVEL}=1"]', 'forbid = ["xla_flags"]'], [f"{LEVEL}=0"], [f"{LEVEL}=1"]),
    ],
)
def test_a_rule_and_its_variants(tmp_path, entries, banned, preferred):
    tuning = linked(tmp_path / "run.py", spec(tmp_path / "a.toml", *entries))
    assert [x for x in ("pauli_sum:coo", "pauli_sum:mvp", f"{LEVEL}=0") if tuning.forbidden_by(x)] == banned
    assert [preference.name for preference in tuning.preferences] == preferred


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (
            'version = 1\n[[tuning]]\n[[tuning]]\n# forbidd\nforbidd = ["jit"]',
            "line 5, entry 2, 'forbidd': there is no",
        ),
        ('version = 1\n[[tuning]]\npin = [\n"jit",\n"jot",\n]', "line 5, entry 1, 'pin': there is no rule 'jot'"),
        ('version = 1\n[[tuning]]\nforbid = ["pauli_sum:mpv"]', "no variant 'mpv'. Choose from default, coo, mvp"),
        ('version = 1\n[[tuning]]\npin = "jit"', "line 3, entry 1, 'pin': write it as a list"),
        ("version = 1\n[[tuning]]\nqubits = 12", "line 3, entry 1, 'qubits': write it as a table"),
        ("version = 1\n[[tuning]]\nqubits = { least = 3 }", "Choose from min, max"),
        ("version = 1\n[[tuning]]\nqubits = { min = 3, max = 2 }", "min is above max"),
        ('version = 1\n[[tuning]]\npin = ["jit"]\nforbid = ["jit"]', "both forbidden and asked for"),
        ("version = 1\n[tuning]", "[[tuning]]"),
        ("[[tuning]]", "`version = 1`"),
        ("version = true", "line 1, 'version': begin the file with `version = 1`"),
        ("version = 1\n[[tuning]]\npin = []\npin = []", "line 4"),
        ("version = 1\ntuning = ['jit']", "line 2, entry 1, 'tuning': begin each entry with [[tuning]]"),
        ("version = 1\n[[tuning]]\nwinners = ['jit', 3]", "line 3, entry 1, 'winners'"),
        ("\nversion = 2\nnew = true", "line 2: the spec has version 2"),
        ("version = 1\n[[tuning]]\npin = [\n<<<<<<< HEAD\n", "line 4"),
        ("version = 1\n# \xe9", "line 2: this is not UTF-8"),
        ("#" * (LARGEST_SPEC_BYTES + 1), "limit"),
        ("version = 1\n[[tuning]]\npin = ['--xla_a=1\"; import os #']", "no flag that a spec may hold"),
        ("version = 1\n[[tuning]]\nwinners = ['xla_flags:--xla_dump_to=1']", "no flag that a spec may hold"),
        ("version = 1\n[[tuning]]\ntrees = 'trees.pkl'", "no file of trees"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_gets_its_file_and_place(tmp_path, content, says):
    (path := tmp_path / "team.toml").write_bytes(content.encode("latin-1"))
    with pytest.raises(UsageError, match=f"^{re.escape(str(path))}.*{re.escape(says)}"):
        load(tmp_path / "run.py", [path])


@pytest.mark.parametrize("name", ["run.py", "my [1] é'\".py"])
def test_saved_winners_are_read_back_for_that_script_and_device_alone(tmp_path, name):
    path, script = tmp_path / "tc-optimize.toml", tmp_path / name
    winners = [SpecStep("jit", "", "f(a @ b, '\"\\n')"), SpecStep("xla_flags", f"{LEVEL}=0", "")]
    writer.save(path, script, LAPTOP, winners, "abc", b"{}")
    writer.save(path, script, SERVER, winners[:1], None, None)
    tuning = linked(script)
    assert (tuning.winners, tuning.fingerprint, tuning.tree_files[0].read_bytes()) == (winners, "abc", b"{}")
    assert linked(script, run=SERVER).winners == winners[:1]
    assert linked(script, run=dataclasses.replace(SERVER, device="NVIDIA A100")).winners == []
    assert linked(tmp_path / "other" / name).winners == []


def test_saving_leaves_the_rest_of_a_teams_file_alone(tmp_path):
    text = textwrap.dedent("""\
        version = 1  # ours

        [[tuning]]
        # Reviewers want plain TensorCircuit.
        forbid = [ 'compiler' ]
    """)
    before = text.replace("\n", "\r\n").encode("utf-8-sig")
    (real := tmp_path / "real.toml").write_bytes(before)
    real.chmod(0o640)
    (path := tmp_path / "tc-optimize.toml").symlink_to(real)
    for rule in ("jit", "vmap"):
        writer.save(path, tmp_path / "run.py", LAPTOP, [SpecStep(rule, "", "f(x)")], rule, None)
    after = real.read_bytes()
    assert after.startswith(before)
    assert (after.count(b"[[tuning]]"), after.count(b"\n"), b"jit" in after) == (2, after.count(b"\r\n"), False)
    assert (linked(tmp_path / "run.py").fingerprint, real.stat().st_mode & 0o777) == ("vmap", 0o640)
    assert sorted(os.listdir(tmp_path)) == ["real.toml", "tc-optimize.toml"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\ufeff",
        "version = 1",
        "version = 1\ntuning = [{ forbid = ['jit'] }]\n",
        "version = 1\n[[tuning]]\nforbid = ['jit']",
        "version = 1\n[[tuning]]\nforbid = ['jit']\nwinners = ['su4']",
        "version = 1\r\n[[tuning]]\r\nforbid = ['jit']  # no end",
        "version = 1\n[[tuning]]\nscript = './run.py'\nforbid = ['jit']\nwinners = []\n[tuning.qubits]\nmin = 2",
    ],
)
def test_saving_into_any_valid_spec(tmp_path, text):
    (path := tmp_path / "a.toml").write_text(text)
    writer.save(path, tmp_path / "run.py", LAPTOP, [SpecStep("vmap", "", "f(x)")], None, None)
    tuning = linked(tmp_path / "run.py", path)
    assert (tuning.winners, tuning.selects("jit")) == ([SpecStep("vmap", "", "f(x)")], "jit" not in text)


@pytest.mark.parametrize(
    ("name", "says"), [("run.py", ".toml"), ("missing/a.toml", "folder"), ("pyproject.toml", "version = 1")]
)
def test_what_is_no_spec_is_never_written_over(tmp_path, name, says):
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    with pytest.raises(UsageError, match=says):
        writer.check_target(tmp_path / name)
