"""What a trial is asked to do and what it reports. Both cross the process boundary as JSON."""

from dataclasses import dataclass, field

RECORD_FILE = "record.json"
NUMBERS_FILE = "numbers.npz"
INPUTS_FILE = "inputs.npz"
MODULES_FOLDER = "modules"
CELL_MARK = "Notebook cell "  # with its number, a statement at the start of each

STAGING_PHASES = ("path search", "trace", "lower", "compile")
PHASES = ("import", "set-up", *STAGING_PHASES, "first execution", "steady execution")


@dataclass(frozen=True)
class Site:
    """A span of source. `file` is relative to the script's folder."""

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0


@dataclass(frozen=True)
class Cap:
    """A loop that stops after `trips`, from its `entry`-th start on."""

    site: Site
    trips: int
    entry: int
    total: int | None  # the trips that it would have made, where its iterable tells


@dataclass(frozen=True)
class ProbeRequest:
    """A function of the original whose recorded inputs are to be replayed."""

    label: str
    signature: str


@dataclass(frozen=True)
class Plan:
    script: str  # what the script sees as __file__
    sources: dict[str, str]  # file of the user's, from the script's folder -> file with the bytes to run in its place
    args: list[str]
    scratch: str
    deadline: float
    copies: dict[str, str] = field(default_factory=dict)  # optimized copy -> the module that it is profiled as
    observe: bool = False  # otherwise the source runs as it is, to be timed
    allow_network: bool = False
    double: bool = False
    noise: float = 0.0  # size of the perturbation of every gate
    shaken: list[str] = field(default_factory=list)  # functions whose results get that perturbation too
    stream: int = 0  # above zero, circuits draw samples of that number
    clock_tick: float = 1e-3
    allowance: float | None = None  # cap loops so as to end within about this many seconds
    caps: list[Cap] = field(default_factory=list)
    probes: list[ProbeRequest] = field(default_factory=list)
    probe_inputs: str | None = None  # None: choose the probes, and record their inputs
    lenient: bool = False  # record failed assertions instead of raising them
    xla_flags: list[str] = field(default_factory=list)  # added to the script's own
    device_probe: Site | None = None  # measure this jitted call stage by stage, on each device, and end there
    cache: str | None = None  # a folder for JAX's persistent compilation cache, which is otherwise off
    mirror: tuple[str, str, str] | None = None  # the arguments of `mirror.enter`
    capture: str | None = None  # a module that the candidate brings, which notes networks in place of contracting them


@dataclass(frozen=True)
class Kind:
    """What a value is, as far as a rewriter cares.

    `name` is one of array, numpy, tree (of arrays), float, int, sequence (of numbers), circuit,
    optimizer, iterator, static (anything else that hashes) and other.
    """

    name: str
    detail: str = ""  # shapes and dtypes, or the class and width of a circuit

    @property
    def traceable(self) -> bool:
        return self.name in ("array", "numpy", "tree", "float")


@dataclass
class LoopFacts:
    site: Site
    entries: int = 0
    trips: int = 0
    total: int | None = None  # length of the first entry's iterable
    staged: bool = False  # it ran while JAX traced for compilation
    traced: bool = False  # it ran under any JAX transformation
    working: bool = False  # its trips did circuit work
    seconds: float = 0.0
    gates: int = 0
    uniform: bool = True  # the trips of each entry applied the same gates to the same qubits
    bound: str = ""  # of a while loop: the integers in its condition when it started
    variables: dict[str, Kind] = field(default_factory=dict)
    cap: Cap | None = None


@dataclass
class Argument:
    kind: Kind
    distinct: int = 1  # values seen, or shapes for an array; counted up to a small limit
    constant: bool = False  # the same value, also of an array, on every call examined
    types: list[str] = field(default_factory=list)  # as a jit tells them apart, in turn: "weak_float64[] int32[3]"


@dataclass
class CallFacts:
    site: Site
    label: str
    jitted: bool = False
    calls: int = 0
    direct_calls: int = 0  # under no JAX transformation
    repeats: int = 0  # examined calls with the arguments of the function's last call, made from any site
    callees: int = 0  # times that the function called was a new object
    seconds: float = 0.0
    first_seconds: float = 0.0
    staging_seconds: float = 0.0
    stagings: int = 0  # calls of a jitted function that traced it
    causes: list[str] = field(default_factory=list)  # of the stagings after the first
    embeds_constants: bool = False  # this JAX compiles captured arrays into the program; from 0.12 on it passes them
    gates: int = 0
    eager_gates: int = 0
    qubits: int = 0
    working: bool = False
    numeric_result: bool = True
    receiver: Kind | None = None
    arguments: dict[str, Argument] = field(default_factory=dict)  # by position or keyword
    callers: list[Site] = field(default_factory=list)
    result: Kind | None = None  # of the first call
    variables: dict[str, Kind] = field(default_factory=dict)  # the data that the first caller could see, by name


@dataclass
class JitFacts:
    """A line that calls `jax.jit`."""

    site: Site
    builds: int = 0
    variables: dict[str, Argument] = field(default_factory=dict)


@dataclass
class CircuitFacts:
    gates: int = 0
    qubits: int = 0
    depth: int = 0
    widest_cone: int = 0  # about the most qubits that one qubit's result depends on
    repeated_gates: int = 0  # that only rebuilt the whole of the circuit before, to go on from there
    batch: int = 0
    library_calls: int = 0
    backend: str = ""
    single_precision: bool = False  # anything in the run or its source was single precision
    dtype: str = ""  # the lowest that a gate was applied in


@dataclass
class ContractionFacts:
    """Of the networks for which TensorCircuit has sought a path."""

    count: int = 0
    distinct: int = 0
    width: float = 0.0  # log2 of the largest tensor on the way to a result that is no state


NetworkShape = tuple[tuple[tuple[int, ...], ...], tuple[int, ...], tuple[int, ...]]  # inputs, output, sizes


@dataclass
class NetworkFacts:
    shape: NetworkShape  # simplified
    raw: NetworkShape
    site: Site
    dtype: str
    backend: str
    traced: bool = False
    gradient: bool = False
    batch: int = 1
    calls: float = 0.0


@dataclass(frozen=True)
class ProgramSize:
    """Of the jitted function that took longest: its gates, and its operations at each stage."""

    function: str
    gates: int
    jaxpr: int
    stablehlo: int
    optimized_hlo: int


@dataclass(frozen=True)
class Fusion:
    """An oversized kernel of an optimized XLA program."""

    program: str
    name: str
    operations: int
    is_root: bool  # it computes a result of the program
    lines: list[Site]  # the user's, those with the most operations first


@dataclass(frozen=True)
class DeviceStage:
    device: str
    stage: str
    seconds: float
    bytes_in_use: int | None
    peak_bytes: int | None


@dataclass(frozen=True)
class LineTime:
    site: Site
    function: str
    phase: str
    seconds: float


@dataclass(frozen=True)
class Item:
    """A line, an array or a curve that the script let out. Its numbers are a slice of NUMBERS_FILE."""

    channel: str
    text: str
    start: int
    stop: int
    opaque: bool = False  # `text` is the digest of a file that cannot be read as numbers


@dataclass(frozen=True)
class ProbeResult:
    """One function's answer to a request, as items: its results on each of the inputs."""

    request: int
    label: str
    site: Site
    recorded: Item
    perturbed: list[Item]


@dataclass
class Record:
    digest: str = ""
    ending: str = "finished"  # or "failed", "refused", "input", "deadline", "memory"
    message: str = ""
    status: int = 0
    seconds: float = 0.0
    skipped_seconds: float = 0.0  # projected time of the trips that caps left out
    skipped_staging: float = 0.0  # the part of it that is staging
    cut: bool = False
    phases: dict[str, float] = field(default_factory=dict)
    lines: list[LineTime] = field(default_factory=list)
    loops: list[LoopFacts] = field(default_factory=list)
    calls: list[CallFacts] = field(default_factory=list)
    jits: list[JitFacts] = field(default_factory=list)
    circuits: CircuitFacts = field(default_factory=CircuitFacts)
    contractions: ContractionFacts = field(default_factory=ContractionFacts)
    networks: list[NetworkFacts] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    requests: list[ProbeRequest] = field(default_factory=list)
    probes: list[ProbeResult] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  # the paths that a first observed run looked at
    devices: str = ""
    fusions: list[Fusion] = field(default_factory=list)
    devices_probed: list[DeviceStage] = field(default_factory=list)
    size: ProgramSize | None = None
