from .marked import case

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
