from .marked import PRELUDE, case

case(
    "pauli_sum",
    "through a helper and an array",
    """
    def bond(c, i):
        return K.real(c.expectation_ps(z=[i, i + 1]))  # <-

    @K.jit
    def cost(p):
        c = prepare(p)
        bonds = K.stack([bond(c, i) for i in range(n - 1)])
        return np.dot(weights, bonds)
    """,
    ("np.dot(weights, bonds)", "bonds"),
    ("np.dot(weights, bonds)", "K.sum(bonds), bonds[0]"),
    ("np.dot(weights, bonds)", "K.sum(bonds**2)"),
    ("bond(c, i) for", "bond(c, i) * c.expectation_ps(x=[i]) for"),
    ("bond(c, i) for", "bond(prepare(p + i), i) for"),
)
case(
    "pauli_sum",
    "template",
    "K.jit(lambda p: tc.templates.measurements.heisenberg_measurements(prepare(p), graph))(p)  # <-",
    ("K.jit", ""),
)
case(
    "vmap",
    "a chain of keys",
    """
    @K.jit
    def trajectory(key):
        K.set_random_state(key)
        return energy(K.implicit_randn([n]))

    for _ in range(5000):
        key, new = jax.random.split(key)
        results.append(trajectory(new))  # <-
    """,
    ("trajectory(new))", "trajectory(fixed))"),
    ("results.append(trajectory(new))", "key = trajectory(new)"),
)
case(
    "carry_state",
    "a step is appended",
    """
    c, step = tc.Circuit(n), prepare(p)
    for t in range(30):
        c.append(step)
        print(c.expectation_ps(z=[0]))  # <-
    """,
    ("c.append", "steps.append"),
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
    ("z=[i])", "z=[i], enable_lightcone=True)"),
    ("        total += ", "        c.h(i)\n        total += "),
    ("tc.Circuit", "tc.DMCircuit"),
    ("n = 8", "n = 2"),
)
case(
    "vmap",
    "samples",
    """
    fast, total = K.jit(energy), 0
    for p in np.random.normal(size=(4000, n)):
        total += fast(p)  # <-
    """,
    ("4000", "400"),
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
case(
    "light_cone",
    "commuting gates on a list of bonds",
    """
    c, bonds = tc.Circuit(24), [(i, i + 1) for i in range(23)]
    for a, b in bonds:
        c.exp1(a, b, theta=0.3, unitary=tc.gates._zz_matrix)
        pass
    print(c.expectation_ps(x=[11]))  # <-
    """,
    ("pass", "c.rx(b, theta=0.1)"),
    ("(i, i + 1)", "(i, i + 11)"),
    ("tc.gates._zz_matrix", "other"),
)
case(
    "saved_tree",
    "the same observable without a state",
    SHALLOW + "print([c.expectation_ps(z=[0], reuse=False) for i in range(24)])  # <-",
    ("z=[0]", "z=[i]"),
)
case(
    "matrix_free",
    "made dense",
    """
    h = K.to_dense(tc.quantum.PauliStringSum2COO(strings, weights))
    for p in points:
        tc.templates.measurements.operator_expectation(prepare(p), h)  # <-
    """,
    ("K.to_dense", ""),
    ("n = 8", "n = 4"),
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
    "compiler",
    "a small layer that is scanned in a long training, through a method",
    """
    class Model:
        def layer(self, psi, row):
            c = tc.Circuit(2 * n, inputs=psi)  # <-
            for i in range(2 * n):
                getattr(c, "rx")(i, theta=row[i])
            return c.state()

        def __call__(self, p):
            return K.scan(self.layer, p, start)[0].real

    model = Model()
    for _ in range(2000):
        step(model, p)
    """,
    ("n = 8", "n = 2"),
    ("n = 8", "n = 20"),
    ('"jax"', '"tensorflow"'),
    prelude=PRELUDE + "print(energy(p))\n",
)
case(
    "compiler",
    "density matrix",
    """
    def noisy(rho, _):
        c = tc.DMCircuit(n, dminputs=rho)  # <-
        for i in range(n):
            c.amplitudedamping(i, gamma=0.1, p=1.0)
        return c.densitymatrix()

    evolve = K.jit(lambda rho: K.scan(noisy, times, rho))
    for _ in range(500):
        rho = evolve(rho)
    """,
    ("n = 8", "n = 3"),
    ("range(500)", "range(2)"),
)
case(
    "compiler",
    "an MPS under jit",
    """
    @K.jit
    def chain(p):
        c = tc.MPSCircuit(n)  # <-
        c.set_split_rules({"max_singular_values": 4})
        for i in range(n - 1):
            c.rzz(i, i + 1, theta=p[i])
        return c.expectation_ps(z=[0])
    """,
    ("@K.jit", ""),
)
case(
    "jit",
    "TEBD",
    """
    def sweep(mps):
        for i in range(39):
            mps.apply(gate, i, i + 1)

    mps = tc.MPSCircuit(40, split={"max_singular_values": 32})
    for t in range(100):  # <-
        sweep(mps)
    """,
    ("range(100)", "range(2)"),
    ("def sweep", "@K.jit\ndef sweep"),
)
case(
    "gram_matrix",
    "pairs",
    """
    @K.jit
    def kernel(a, b):
        first = tc.Circuit(n)
        first.rx(0, theta=a[0])
        second = tc.Circuit(n)
        second.rx(0, theta=b[0])
        return abs(K.sum(K.conj(first.state()) * second.state()))

    for i in range(50):
        for j in range(50):
            gram[i, j] = kernel(X[i], X[j])  # <-
    """,
    ("theta=b[0]", "theta=a[0] * b[0]"),
    ("X[i], X[j]", "X[j], Y[j]"),
)
case(
    "quick_paths",
    "cotengra",
    'tc.set_contractor("cotengra")  # <-',
    ("n = 8", "n = 40"),
    ("cotengra", "greedy"),
)
case(
    "control_flow",
    "lambdas",
    """
    for _ in range(50):
        p = jax.lax.cond(energy(p) < 0, lambda: p, lambda: -p)  # <-
    """,
    ("lambda: p, lambda: -p", "energy, energy, p"),
    ("for _ in range(50)", "@K.jit\ndef step(p)"),
)
case(
    "elementwise",
    "phases",
    """
    for step in range(100):
        for k in range(2 ** (2 * n)):  # <-
            psi[k] *= np.exp(-1j * levels[k])
    """,
    ("n = 8", "n = 4"),
    ("np.exp", "scipy.linalg.expm"),
)
case(
    "scan_pairs",
    "overlaps",
    """
    @K.jit
    def overlaps(states):
        return [[K.sum(K.conj(states[a]) * states[b]) for a in range(n)] for b in range(n)]  # <-
    """,
    ("@K.jit", ""),
    ("n = 8", "n = 3"),
)
case(
    "compiler",
    "gates from a table, in a training that is one scan",
    """
    def loss(p):
        c = tc.Circuit(2 * n)  # <-
        for i in range(4):
            GATES[i](c, i, theta=p[i])
        return c.state()[0].real

    jax.lax.scan(lambda p, _: (p - jax.grad(loss)(p), None), p, None, length=5000)
    """,
    ("5000", "5"),
)
