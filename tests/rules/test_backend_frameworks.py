"""With the real TensorFlow and PyTorch: `make test-frameworks`. Without them, these are skipped."""

import importlib.util
import textwrap

import numpy as np
import pytest

from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.verification.verifier import Verifier
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.profile_view import Evidence
from tc_optimize.rewriters.rule import Obstacle, Proposal
from tc_optimize.rewriters.rules.backends import backend, backend_interface

from support import forked_trials
from support.rule_harness import Study, numbers_in, run_bare, script

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["tensorflow", "torch"])), reason="needs TensorFlow and PyTorch"
)

ENERGY = """
def energy(params):
    c = tc.Circuit(2)
    c.rx(0, theta=params[0])
    c.ry(0, theta=0.3)
    c.rxx(0, 1, theta=params[1])
    return K.real(c.expectation_ps(z=[0]))

"""


def source(name, body, imports=""):
    head = f'import numpy as np\n{imports}\nimport tensorcircuit as tc\n\nK = tc.set_backend("{name}")\n\n'
    return head + ENERGY + textwrap.dedent(body)


def on_tensorflow(body):
    return source("tensorflow", body, "import tensorflow as tf")


def on_torch(body):
    return source("pytorch", body, "import torch")


SWITCHED = source(
    "tensorflow",
    """
    step = K.jit(K.value_and_grad(energy))
    params = K.convert_to_tensor(np.array([0.3, 0.4], dtype="float32"))
    for _ in range(3):
        value, gradient = step(params)
        params -= 0.5 * gradient
        print((2 * value).numpy(), params.numpy())
    """,
)
TAPE = on_tensorflow("""
    K.set_random_state(1)
    params = tf.Variable(K.implicit_randn([2]))
    optimizer = tf.keras.optimizers.SGD(0.5)


    @tf.function
    def train():
        with tf.GradientTape() as tape:
            loss = energy(params) ** 2
        optimizer.apply_gradients([(tape.gradient(loss, params), params)])
        return loss


    for _ in range(3):
        print(train().numpy())
    """)
TORCH_OPTIMIZER = on_torch("""
    K.set_random_state(1)
    params = K.implicit_randn([2])
    optimizer = K.optimizer(lambda tensors: torch.optim.Adam(tensors, lr=0.1))
    for _ in range(20):
        value, gradient = K.value_and_grad(energy)(params)
        params = optimizer.update(gradient, params)
    print(value.item(), params.tolist())
    """)
# These two are unseeded and in single precision, so that the harness has all its work to do.
KERAS = on_tensorflow("""
    scale = tf.constant(0.7)


    def loss(params, power):
        return tf.cast(energy(params + K.cast(offset, "float32")), tf.float32) ** power * scale


    offset = K.implicit_randn([2])
    step = K.jit(K.value_and_grad(loss))
    params = tf.Variable(tf.random.normal([2]) + tf.Variable([0.1, 0.2]))
    optimizer = tf.keras.optimizers.Adam(0.1)
    for _ in range(3):
        value, gradient = step(params, 2)
        optimizer.apply_gradients([(gradient, params)])
        print(value, [gradient], f"{value:.3f}")
    print(params, energy(params))
    """)
LAYERS = on_torch("""
    batched = K.vmap(energy)
    layer = torch.nn.Linear(3, 2)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    inputs = torch.tensor(np.random.rand(4, 3)).float() + K.implicit_randn([3])
    for _ in range(3):
        optimizer.zero_grad()
        loss = batched(layer(inputs)).mean()
        loss.backward()
        optimizer.step()
        print(loss, f"{loss:.3f}")
    print(layer.weight)
    """)


@pytest.fixture(scope="module", autouse=True)
def imported_once():
    forked_trials._CONTEXT.set_forkserver_preload(
        ["jax", "optax", "tensorcircuit", "tensorflow", "keras", "torch.optim", "forks"]
    )


def only(found, kind):
    matching = [x for x in found if isinstance(x, kind)]
    assert len(matching) == 1, found
    return matching[0]


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        (backend.RULE, SWITCHED, 'K = tc.set_backend("jax")'),
        (backend.RULE, TORCH_OPTIMIZER, "value, gradient = value_and_grad_on_jax(params)"),
        (backend_interface.RULE, TAPE, "energy_tf = tc.interfaces.tensorflow_interface(energy, tc.rdtypestr"),
    ],
    ids=["switched", "torch optimizer", "tape"],
)
def test_keeps_the_numbers(tmp_path, rule, text, expected):
    study = Study(tmp_path, rule, text, prelude="")
    candidate = only(study.found, Proposal).candidate
    assert expected in candidate.source.decode()
    printed = run_bare(candidate, tmp_path / "bare")
    np.testing.assert_allclose(numbers_in(printed), numbers_in(study.printed), rtol=1e-4)


def test_advice_on_a_variable_and_on_a_complex_gradient(tmp_path):
    text = on_tensorflow("""
        shift = tf.Variable([0.1, 0.2])
        shifted = K.jit(lambda params: energy(params + shift))
        gradient = K.jit(K.grad(energy))
        print(shifted(tf.ones([2])), gradient(K.ones([2])))
        """)
    (obstacle,) = Study(tmp_path, backend.RULE, text, prelude="").found
    assert isinstance(obstacle, Obstacle)
    assert "reads shift, which an optimizer may change" in obstacle.reason
    assert "conjugate" in obstacle.reason


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        (backend.RULE, KERAS, 'step = on_jax(tc.get_backend("jax").value_and_grad(loss))'),
        (backend_interface.RULE, LAYERS, "batched_torch = tc.interfaces.torch_interface(batched, jit=True)"),
    ],
    ids=["keras", "layers"],
)
def test_is_verified_in_double_precision(tmp_path, rule, text, expected):
    original = Candidate.read(script(tmp_path, text))
    with Runner.open([], 3000, allow_network=False) as runner:
        first = observe(runner, original)
        candidate = only(list(rule.propose(Evidence(Program(original), first.record))), Proposal).candidate
        assert expected in candidate.source.decode()
        with forked_trials.forked_trials():  # against a run that was not forked, and so imported the framework itself
            verification, trial = Verifier(runner, original, first).verify(candidate)
    assert verification.verdict == "equal", verification.reason
    assert verification.functions and not verification.unpaired
    assert trial.record.circuits.backend == "jax"


def test_autograph_runs_the_candidate_and_not_the_file(tmp_path):
    original = Candidate.read(script(tmp_path, SWITCHED))
    # Only autograph can branch on a tensor.
    branching = b"if params[0] > 0:\n        return 0 * params[0]\n    return K.real"
    changed = Candidate(original.script, original.source.replace(b"return K.real", branching), {})
    study = Study(tmp_path, backend.RULE, candidate=changed)
    assert numbers_in(study.printed)[0] == 0
