"""Each case marks the lines that must be found with `# <-`; its check may find nothing else in it."""

import re
import textwrap

import pytest

from tc_optimize.rewriters.catalogue import RULES
from tc_optimize.rewriters.review.catalogue import CHECKS
from tc_optimize.skill.reviewer import review

PRELUDE = """\
from functools import lru_cache, partial, reduce
import jax
import numpy as np
import optax
import scipy.linalg
import scipy.optimize
import tensorcircuit as tc

K = tc.set_backend("jax")
n = 8


def prepare(p):
    c = tc.Circuit(n)
    for i in range(n):
        c.rx(i, theta=p[i])
    return c


def energy(p):
    return K.real(prepare(p).expectation_ps(z=[0]))


"""
CASES = {}


def case(check, name, source, *near_misses, prelude=PRELUDE):
    """A near miss is a replacement after which nothing is found."""
    CASES[f"{check}: {name}"] = check, prelude + textwrap.dedent(source), near_misses


case(
    "jit",
    "gradient in a loop",
    """
    step = K.value_and_grad(energy)
    for _ in range(100):
        e, g = step(p)  # <-
        p = p - 0.1 * g
    """,
    ("K.value_and_grad(energy)", "K.jit(K.value_and_grad(energy))"),
    ("def energy", "@K.jit\ndef energy"),
    ("def energy", "@partial(jax.jit, static_argnums=())\ndef energy"),
    ("def energy", "@lru_cache\ndef energy"),
    ("step = K", "energy = K.jit(energy)\nstep = K"),
    ("range(100)", "range(3)"),
    ('"jax"', '"numpy"'),
    ("tc.Circuit", "other.Circuit"),
)
case(
    "jit",
    "solver",
    "scipy.optimize.minimize(energy, p)  # <-",
    ("minimize(energy", "minimize(tc.interfaces.scipy_interface(energy, shape=[n])"),
)
case(
    "jit",
    "method, handed on as an argument",
    """
    class Model:
        def loss(self, p):
            return energy(p)

    def train(f, steps):
        for step in range(steps):
            if step % 1 == 0:
                print(f(p))

    model = Model()
    train(lambda p: model.loss(p), steps=2 * 20)  # <-
    """,
    ("step % 1", "step % 10"),
    ("train(lambda p: model.loss(p)", "train(jax.jit(model.loss)"),
    ("2 * 20", "20 // 2"),
)
case(
    "backend",
    "no back end is set",
    "values = [energy(p) for p in np.random.normal(size=(500, n))]  # <-",
    ("500", "50"),
    ("import jax", "import my_settings"),
    prelude=PRELUDE.replace('tc.set_backend("jax")', "tc.backend"),
)
case(
    "compile_once",
    "closure",
    """
    def solve(h, width):
        f = K.jit(lambda p: h * energy(p) + tc.Circuit(width).state()[0])  # <-
        return f(p)

    for h in [0.5, 1.0]:
        solve(h, 4)
    """,
    ("[0.5, 1.0]", "[0.5]"),
    ("solve(h, 4)", "solve(1.0, int(h))"),
    ("def solve", "@lru_cache\ndef solve"),
    ("lambda p: h * energy(p) + tc.Circuit(width).state()[0]", "energy"),
    ("    f = K", "    if f is None: f = K"),
)
case(
    "compile_once",
    "static real argument",
    """
    @partial(K.jit, static_argnums=(1,))  # <-
    def scaled(p, h):
        return h * energy(p)

    for h in np.linspace(0, 1, 9):
        scaled(p, h)
    """,
    ("(1,)", "()"),
    ("np.linspace(0, 1, 9)", "range(2, 9)"),
)
case(
    "step_jit",
    "optax",
    """
    vg, opt = K.jit(K.value_and_grad(energy)), optax.adam(0.1)

    def step(p, state):
        (e, aux), g = vg(p)
        updates, state = opt.update(g, state)  # <-
        p = optax.apply_updates(p, updates)
        return p, state

    for _ in range(300):
        p, state = step(p, state)
    """,
    ("def step", "@K.jit\ndef step"),
    ("range(300)", "range(5)"),
)
case(
    "scan_layers",
    "layers from a helper",
    """
    def layer(c, row, first):
        for i in range(first, n - 1):
            c.rzz(i, i + 1, theta=row[i])

    @K.jit
    def deep(p, depth=6):
        c = tc.Circuit(n)
        for d in range(depth):  # <-
            layer(c, p[d], 0)
        return c.state()
    """,
    ("@K.jit", ""),
    ("p[d], 0)", "p[d], d % 2)"),
    ("range(depth)", "range(2)"),
    ("n = 8", "n = 40"),
    ("tc.Circuit", "tc.MPSCircuit"),
    ("layer(c, p[d], 0)", "layer(tc.Circuit(n), p[d], 0)"),
    ('"jax"', '"numpy"'),
)
case(
    "merge_gates",
    "su4",
    """
    @K.jit
    def wall(p):
        c = tc.Circuit(n)
        for i in range(n - 1):
            c.su4(i, i + 1, theta=p[i])  # <-
            c.any(i, unitary=K.expm(p[i] * X))  # <-
            c.any(i, unitary=fixed)
        return c.state()

    fixed = K.expm(X)
    """,
    ("@K.jit", ""),
    ("n = 8", "n = 3"),
)
case(
    "parameter_blocks",
    "running counter",
    """
    def flat(p):
        c, k = tc.Circuit(n), 0
        for i in range(3 * n):
            c.rx(i % n, theta=p[k])  # <-
            k += 1
        return c.state()[0].real

    K.jit(K.grad(flat))(p)
    """,
    ("K.grad(flat)", "flat"),
    ("p[k]", "p[i]"),
)
case(
    "pauli_sum",
    "through a temporary",
    """
    @K.jit
    def cost(p):
        c = prepare(p)
        total = 0.0
        for i in range(n):
            term = c.expectation_ps(z=[i])  # <-
            total += 0.5 * term
        return total
    """,
    ("0.5 * term", "term**2"),
    ("z=[i])", "z=[i], reuse=False)"),
    ("        total += ", "        c.h(i)\n        total += "),
    ("tc.Circuit", "tc.DMCircuit"),
    ("n = 8", "n = 2"),
)
case(
    "vmap",
    "samples",
    """
    fast, total = K.jit(energy), 0
    for p in np.random.normal(size=(400, n)):
        total += fast(p)  # <-
    """,
    ("400", "4"),
    ("fast(p)", "fast(p + total)"),
    ("fast(p)", "fast(q)"),
    ("K.jit(energy)", "K.jit(K.vmap(energy))"),
    ("total += fast(p)", "optimizer.apply_gradients(fast(p))"),
    ("c.rx(i,", "c.rx(int(p[i]),"),
    ("n = 8", "n = 24"),
)
case(
    "carry_state",
    "rebuilt for each time",
    """
    def evolved(steps):
        c = tc.Circuit(n)
        for _ in range(steps):  # <-
            c.rx(range(n), theta=0.1)
        return c

    for t in range(30):
        print(evolved(t).expectation_ps(z=[0]))
    """,
    ("theta=0.1", "theta=1 / steps"),
    ("theta=0.1", "theta=np.random.normal()"),
    ("evolved(t)", "evolved(5)"),
)
case(
    "carry_state",
    "growing",
    """
    c = tc.Circuit(n)
    for t in range(30):
        c.rx(range(n), theta=0.1)
        psi = c.state()  # <-
        pass
    """,
    ("    pass", "    c = tc.Circuit(n, inputs=psi)"),
    ("c.rx(range(n), theta=0.1)", "pass"),
)
case(
    "batch_shots",
    "batch and loop",
    """
    c = prepare(p)
    c.sample(batch=100)  # <-
    shots = [c.perfect_sampling() for _ in range(100)]  # <-
    c.sample(batch=100, allow_state=True)
    """,
    ("100", "3"),
    ("n = 8", "n = 40"),
)
case(
    "build_once",
    "Hamiltonian",
    """
    terms = [[3] * n]
    for step in range(50):
        h = tc.quantum.PauliStringSum2COO(terms, [1.0])  # <-
        print(step, h)
    """,
    ("[1.0]", "[step]"),
)
SHALLOW = """
    c = tc.Circuit(24)
    for _ in range(2):
        for i in range(0, 23, 2):
            c.cnot(i, i + 1)
        for i in range(23):
            c.rzz(i, i + 1, theta=0.3)
    """
DEEPER = (
    ("range(2)", "range(9)"),
    ("(24)", "(12)"),
    ("23, 2", "23"),
    ("(24)", "(24, inputs=psi)"),
    ("rzz(i, i + 1", "rzz(i, 0"),
)
case(
    "light_cone",
    "brickwork",
    SHALLOW + "print(c.expectation_ps(z=[11, 12]))  # <-",
    *DEEPER,
    ("12])", "12], enable_lightcone=True)"),
    ("[11, 12]", "range(24)"),
    ("print(", "c.post_select(0); print("),
)
case("amplitude", "one entry", SHALLOW + "print(c.state()[0])  # <-", *DEEPER, ("[0])  #", "[:9])  #"))
case(
    "saved_tree",
    "amplitudes",
    SHALLOW + "print([c.amplitude(bits) for bits in strings])  # <-",
    ("(24)", "(6)"),
    ("in strings", "in ['0' * 24]"),
    ("print(", "tc.set_contractor('cotengra'); print("),
)
DENSE = """
    def embed(i):
        return reduce(np.kron, [X if j == i else np.eye(2) for j in range(n)])

    h = 0
    for i in range(n):
        h += embed(i)
    """
case(
    "matrix_free",
    "field and product",
    DENSE
    + """
    tc.timeevol.ode_evol_global(lambda t: t * h, psi, times)  # <-
    u = scipy.linalg.expm(-1j * h)
    for _ in range(100):
        psi = u @ psi
        print(h @ psi)  # <-
    """,
    ("n = 8", "n = 3"),
    ("np.eye(2)", "rotation"),
    ("np.kron", "scipy.sparse.kron"),
)
case(
    "expm_once",
    "times",
    DENSE
    + """
    for t in np.linspace(0, 1):
        print(scipy.linalg.expm(-1j * t * h))  # <-
    """,
    ("t * h", "(t * h + other)"),
    ("n = 8", "n = 2"),
)
case(
    "dropped_jit_option",
    "every spelling",
    """
    f = K.jit(energy, static_argnames=["n"])  # <-
    g = tc.backend.jit(energy, donate_argnums=0)  # <-

    @partial(K.jit, static_argnames="n")  # <-
    def h(n): ...

    K.jit(energy, static_argnums=0, jit_compile=True)
    jax.jit(energy, static_argnames="n")
    """,
)
case(
    "vmap_axes",
    "by keyword and position",
    """
    K.vmap(energy, in_axes=0)  # <-
    K.vmap(energy, (None, 0))  # <-
    K.vmap(energy, (0, 1))
    jax.vmap(energy, (None, 0))
    """,
)
case(
    "frozen_optimizer",
    "jitted step",
    """
    opt = K.optimizer(optax.adam(0.1))

    @K.jit
    def step(p):
        return opt.update(K.grad(energy)(p), p)  # <-
    """,
    ("@K.jit", ""),
    ("K.optimizer(optax.adam(0.1))", "optax.adam(0.1)"),
    ('"jax"', '"tensorflow"'),
    ("    return opt", "    opt = K.optimizer(optax.adam(0.1))\n    return opt"),
)
case(
    "frozen_random",
    "the back end's generator",
    """
    @K.jit
    def noisy(p, key):
        c = prepare(p + K.implicit_randn([n]))  # <-
        c.depolarizing(0, px=0.1, py=0.1, pz=0.1)  # <-
        c.depolarizing(1, px=0.1, py=0.1, pz=0.1, status=p[0])
        tc.DMCircuit(1).depolarizing(0, px=0.1, py=0.1, pz=0.1)
        return c.state()

    for key in keys:
        noisy(p, key)
    """,
    ("@K.jit", ""),
    ("    c = prepare", "    K.set_random_state(key)\n    c = prepare"),
    ("for key in keys:", "if True:"),
    ('"jax"', '"tensorflow"'),
)
case(
    "frozen_random",
    "NumPy's generator",
    """
    f = jax.jit(lambda p: energy(p + np.random.normal(size=n)))  # <-
    print(f(p), f(p))
    """,
    ("np.random", "np.random.default_rng(0)"),
    ("(size=n))", "(size=n) if noise is None else noise)"),
)
case(
    "frozen_variable",
    "sweep",
    """
    def scaled(p):
        return field * energy(p)  # <-

    f = K.jit(scaled)
    for field in (0.5, 1.0):
        print(f(p))
    """,
    ("def scaled(p)", "def scaled(p, field)"),
    ("print(f(p))", "print(K.jit(lambda p: scaled(p))(p))"),
    ("K.jit(scaled)", "scaled"),
)
case(
    "frozen_update",
    "a key behind SciPy's interface",
    """
    def noisy(p):
        global key
        key, new = K.random_split(key)  # <-
        return energy(p + K.stateful_randn(new))

    scipy.optimize.minimize(tc.interfaces.scipy_interface(noisy, shape=[n]), p)
    """,
    ("shape=[n]", "shape=[n], jit=False"),
    ("global key", "pass"),
    ('"jax"', '"numpy"'),
)
case(
    "early_clock",
    "one call",
    """
    import time
    fast = K.jit(energy)
    start = time.time()
    e = fast(p)
    print(K.mean(e), time.time() - start)  # <-
    """,
    ("K.mean(e)", "float(e)"),
    ("K.mean(e)", 'f"{e}"'),
    ("fast(p)", "fast(p).block_until_ready()"),
    ("fast(p)", "fast(p); print(e)"),
    ("K.jit(energy)", "tc.interfaces.scipy_interface(energy)"),
    ('"jax"', '"tensorflow"'),
)
case(
    "wrong_light_cone",
    "post-selection",
    """
    c = prepare(p)
    c.post_select(1)
    c.expectation_ps(z=[0], enable_lightcone=True)  # <-
    """,
    ("c.post_select(1)", "c.h(1)"),
    ("=True", "=False"),
)
case(
    "sliced_loss",
    "square",
    """
    contractor = tc.experimental.DistributedContractor(nodes, p)
    contractor.value_and_grad(p, op=lambda x: K.abs(x) ** 2)  # <-
    contractor.value_and_grad(p, op=lambda x: 2**n * K.real(K.sum(x)))
    """,
)
case(
    "lost_x64",
    "order",
    """
    jax.config.update("jax_enable_x64", True)
    tc.set_dtype("complex64")  # <-
    """,
    ("complex64", "complex128"),
    ("# <-", '\njax.config.update("jax_enable_x64", True)'),
)
case(
    "stale_setting",
    "copies",
    """
    from tensorcircuit import dtypestr  # <-
    K = tc.backend  # <-
    tc.set_backend("jax"), tc.set_dtype("complex128")
    B = tc.backend
    print(K.ones([2], dtypestr), B)
    """,
    ("print(K.ones([2], dtypestr), B)", "print(B)"),
    prelude="import tensorcircuit as tc\n",
)


def lines_found(folder, check, source):
    (folder / "run.py").write_text(source)
    result = review(folder / "run.py", only=[check])
    assert not result.problems
    return [finding.line for finding in result.findings]


@pytest.mark.parametrize("name", CASES)
def test_finds_the_marked_lines_and_no_near_miss(tmp_path, name):
    check, source, near_misses = CASES[name]
    marked = [number for number, line in enumerate(source.split("\n"), 1) if "# <-" in line]
    assert lines_found(tmp_path, check, source) == marked != []
    for old, new in near_misses:
        assert old in source
        assert lines_found(tmp_path, check, source.replace(old, new)) == [], new


def test_every_check_has_a_case_and_slow_code_a_rule():
    assert {check for check, _, _ in CASES.values()} == {check.name for check in CHECKS}
    measuring = {name for x in CHECKS if x.kind == "slow" for name in (x.name, *x.alternatives)}
    assert measuring - {"saved_tree"} <= {rule.name for rule in RULES}


def test_no_finding_claims_a_gain(tmp_path):
    for number, (_, source, _) in enumerate(CASES.values()):
        (tmp_path / f"{number}.py").write_text(source)
    words = " ".join(f"{x.why} {x.change}" for x in review(tmp_path).findings)
    assert words and not re.search(r"\dx\b|%|faster|speed", words)


@pytest.mark.parametrize(
    "source",
    [
        "def f(p):\n    return f(f)(p) + energy(p)\nfor _ in range(10**10**10 // 0): f(f)",
        "a = b = c = a\nwhile a:\n    a, b = b.x, a\n    a = a.next(a)\n    a.rx(0, theta=1)\n    a.state()",
        "n = 1e999 - 1e999\nfor i in range(*n):\n    tc.Circuit().h(i)\n    K.jit()()\n    partial()(energy)",
        "async def f():\n    async for x in y:\n        K.jit(energy)(await x)\nclass A(B):\n    f = K.jit(energy)",
        "f = K.jit(f)\nfor f in f(f):\n    *a, f = f(*f, **f)\n    del f\n    with f as (a, b): energy(a)",
    ],
)
def test_odd_code_is_reviewed(tmp_path, source):
    (tmp_path / "run.py").write_text(PRELUDE + source)
    result = review(tmp_path)
    assert (result.files, result.problems) == (1, [])
