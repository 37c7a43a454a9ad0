from .marked import PRELUDE, case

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
                print(f(p))  # <-

    model = Model()
    train(lambda p: model.loss(p), steps=2 * 20)
    """,
    ("step % 1", "step % 10"),
    ("train(lambda p: model.loss(p)", "train(jax.jit(model.loss)"),
    ("2 * 20", "20 // 2"),
)
case(
    "jit",
    "read in the loop itself",
    """
    settings = {"points": 300}
    for angle in np.linspace(0, 1, settings["points"]):
        c = prepare(angle * p)
        pass
        if angle > 0.5:
            print("late")
        print(c.expectation_ps(z=[0]))  # <-
    """,
    ("300", "3"),
    ("pass", "c.h(np.random.randint(n))"),
    ("pass", "c.depolarizing(0, px=0.1, py=0.1, pz=0.1)"),
    ('print("late")', "c.h(0)"),
)
case("jit", "solver by keyword", "scipy.optimize.minimize(fun=energy, x0=p)  # <-", ("=energy", "=K.jit(energy)"))
case(
    "compile_once",
    "SciPy's interface",
    """
    for h in np.arange(0, 1, 0.1):
        f = tc.interfaces.scipy_interface(lambda p: h * energy(p), shape=[n])  # <-
    """,
    ("shape=[n]", "jit=False"),
)
case(
    "compiler",
    "layers that differ by parity",
    """
    @K.jit
    def deep(p):
        c = tc.Circuit(n)  # <-
        for d in range(6):
            c.ry(range(n), theta=p[d])
            for i in range(d % 2, n - 1, 2):
                c.cnot(i, i + 1)
        return c.state()
    """,
    ("@K.jit", ""),
    ("range(6)", "range(2)"),
    ("n = 8", "n = 40"),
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
