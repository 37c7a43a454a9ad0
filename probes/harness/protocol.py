"""What a trial is asked to do and what it reports. Both cross the process boundary as JSON."""

from dataclasses import dataclass, field
from typing import Literal

RECORD_FILE = "record.json"
SCRIPT_RECORD_FILE = "script.json"  # the record as the script's process leaves it, without the files
OTHER_STDOUT_FILE = "other stdout"
COMMAND_VARIABLE = "TC_OPTIMIZE_COMMAND"  # the id of the process that starts a trial, which may die at once
FILES_FOLDER = "files"  # receives the script's writes
WORK_FOLDER = "work"  # belongs to the overlays
NUMBERS_FILE = "numbers.npz"
INPUTS_FILE = "inputs.npz"
TAPE_FILE = "tape"
MODULES_FOLDER = "modules"
CELL_MARK = "Notebook cell "  # each cell starts with a statement of this text and its number
UNREADABLE = "<unreadable>"  # in the text of an item, for a part that could not be read
WIDER_DTYPES = {"float32": "float64", "complex64": "complex128"}
HARNESS_FAILED = (
    "tc-optimize itself failed while it observed the script, which is not at fault: {}. Please report this."
)

# From the strongest down. The last two run the script in a copy of its project.
Isolation = Literal["namespaces", "landlock", "copy"]

# How an original that never gets going can still give reference values.
Shortcut = Literal["", "without jit", "with greedy paths"]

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
    """A limit that stops a loop after `iterations`, from the `entry`-th time that the loop starts."""

    site: Site
    iterations: int
    entry: int
    total: int | None  # the iterations that it would have made, if its iterable tells and it cannot end early
    # For a script that fails when the loop is cut: the literals that make it that short, as in `TrialPlan.shortened`.
    lowered: tuple[tuple[str, int], ...] = ()
    # In a sweep whose iterations get slower: the higher limits that held before, each as `entry` and `iterations`.
    earlier: tuple[tuple[int, int], ...] = ()

    def stops(self, entry: int, iterations: int) -> bool:
        return any(
            entry >= first and iterations >= most for first, most in [*self.earlier, (self.entry, self.iterations)]
        )


@dataclass(frozen=True)
class ReplayRequest:
    """A function of the original whose recorded inputs are to be replayed."""

    label: str
    signature: str


@dataclass(frozen=True)
class TrialPlan:
    """Everything that one trial is asked to do."""

    script: str  # what the script sees as __file__
    sources: dict[str, str]  # file of the user's, from the script's folder -> file with the bytes to run in its place
    args: list[str]
    scratch: str
    deadline: float
    copies: dict[str, str] = field(default_factory=dict)  # optimized copy -> the module that it is profiled as
    observe: bool = False  # otherwise the source runs as it is, to be timed
    allow_network: bool = False
    isolation: Isolation = "namespaces"
    as_module: bool = False  # run it as `python -m` does
    as_tests: bool = False  # run pytest with the arguments; the script is one of the files that they name
    double: bool = False
    noise: float = 0.0  # size of the perturbation of every gate
    perturbed_functions: list[str] = field(default_factory=list)  # functions whose results get that perturbation too
    stream: int = 0  # above zero, circuits draw their samples from the random stream of that number
    other_clock: bool = False  # the fake clock starts at another time, and runs at another speed
    time_limit: float | None = None  # cap loops so as to end within about this many seconds
    caps: list[Cap] = field(default_factory=list)
    sample_seconds: float = 0.0  # a timed trial runs a capped loop for at least this long, to find its pace
    caps_compiled_loops: bool = False  # also a long scan or fori_loop; otherwise the trial ends if it waits for one
    longest_path_search: float = 1e9  # a path search that would go on for more seconds is stopped, and projected
    shortcut: Shortcut = ""
    pad: bool = True  # fill up the lists that a capped loop leaves short, so that the code after it can run
    # New values for integer literals, by "name=value", and for words of the command line, by "argv=value".
    shortened: dict[str, int] = field(default_factory=dict)
    solver_iterations: int | None = None  # a limit for SciPy's optimizers
    taped: str = ""  # the function whose results go to a tape, or come from one; see call_tape.py
    tape: str | None = None  # the tape to follow; if None, one is written
    tape_seconds: float = 0.0  # the run stops this long after the function's first call
    spot_checks: list[int] = field(default_factory=list)  # the calls, from 1, that are computed while following a tape
    replays: list[ReplayRequest] = field(default_factory=list)
    replay_inputs: str | None = None  # if None, the trial chooses the functions to replay and saves their inputs
    lenient: bool = False  # record failed assertions instead of raising them
    xla_flags: list[str] = field(default_factory=list)  # added to the script's own
    measured_call: Site | None = None  # measure this jitted call stage by stage, on each device, and end there
    cache: str | None = None  # a folder for JAX's persistent compilation cache, which is otherwise off
    mirror: tuple[str, str, str] | None = None  # the arguments of `folder_copy.enter`
    capture: str | None = None  # a module that the candidate brings, which notes networks in place of contracting them

    @property
    def new_literals(self) -> dict[str, int]:
        return {label: value for cap in self.caps for label, value in cap.lowered} | self.shortened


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
    """What a trial saw of one loop, over all the times that it started (its entries)."""

    site: Site
    entries: int = 0
    iterations: int = 0
    total: int | None = None  # length of the first entry's iterable
    staged: bool = False  # it ran while JAX traced for compilation
    traced: bool = False  # it ran under any JAX transformation
    working: bool = False  # its iterations did circuit work
    seconds: float = 0.0
    gates: int = 0
    uniform: bool = True  # the iterations of each entry applied the same gates to the same qubits
    bound: str = ""  # of a while loop: the numbers in its condition when it started; of an optimizer, its limits
    variables: dict[str, Kind] = field(default_factory=dict)
    cap: Cap | None = None
    inside: list[Site] = field(default_factory=list)  # the loops that were running when it first started


@dataclass
class Argument:
    kind: Kind
    distinct: int = 1  # values seen, or shapes for an array; counted up to a small limit
    constant: bool = False  # the same value, also of an array, on every call examined
    types: list[str] = field(default_factory=list)  # as a jit tells them apart, in turn: "weak_float64[] int32[3]"


@dataclass
class CallFacts:
    """What a trial saw of the calls at one place in the user's code."""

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
    # The gates of plain circuits, by the reason for which the runtime would hand them back; "" if there is none.
    coverage: dict[str, int] = field(default_factory=dict)
    engines: list[str] = field(default_factory=list)  # of the runtime, that ran a circuit
    handed_back: list[str] = field(default_factory=list)  # why the runtime left circuits to TensorCircuit


@dataclass
class ContractionFacts:
    """A summary of the networks for which TensorCircuit has searched a contraction path."""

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
    """The number of gates of the jitted function that took longest, and of its operations at each stage."""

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
    """A line, an array or a curve that the script output. Its numbers are a slice of NUMBERS_FILE."""

    channel: str
    text: str
    start: int
    stop: int
    opaque: bool = False  # `text` is the digest of a file that cannot be read as numbers
    after_cut: bool = False  # it was output after a cap had cut a loop short


@dataclass(frozen=True)
class ReplayResult:
    """One function's results on the recorded inputs of a request, and on the perturbed ones."""

    request: int
    label: str
    site: Site
    recorded: Item
    perturbed: list[Item]


@dataclass(frozen=True)
class SpotCheck:
    """One call at which the original computed a result that it also had on the candidate's tape."""

    call: int
    computed: Item
    taped: Item


@dataclass
class TapeFacts:
    calls: int = 0
    stopped: bool = False  # the time or the tape ended before the script did
    spot_checks: list[SpotCheck] = field(default_factory=list)


@dataclass
class Record:
    """Everything that one trial reports."""

    digest: str = ""
    ending: str = "finished"  # or "failed", "refused", "input", "deadline", "memory", "unisolated", "harness"
    waits_for_compiled_loop: bool = False  # that is why it ended before its deadline
    shortcut: Shortcut = ""
    path_search_cut: bool = False
    message: str = ""
    status: int = 0
    seconds: float = 0.0
    skipped_seconds: float = 0.0  # projected time of the iterations that caps left out
    skipped_staging: float = 0.0  # the part of it that is staging
    cut: bool = False
    open_ended: bool = False  # a loop was cut of which nobody knows when it would have ended
    open_pace: float = 0.0  # the seconds that one more iteration of it would take, over all its entries
    open_iterations: int = 0  # that it would still have made at most, if it has a limit
    padded: bool = False  # a list was filled up with repeated values
    solver_calls: int = 0  # of SciPy's optimizers
    clock_pattern: str = ""  # equal in two runs that read the clock equally often and in the same order
    seeds: list[str] = field(default_factory=list)  # the first that the script gave to random generators
    tape: TapeFacts = field(default_factory=TapeFacts)
    pooled: bool = False  # the tasks of process pools ran one after another, so the times are not the real ones
    isolation: str = ""
    overhead: float = 0.0  # seconds for isolating and for reading files, which are not the script's
    phases: dict[str, float] = field(default_factory=dict)
    lines: list[LineTime] = field(default_factory=list)
    loops: list[LoopFacts] = field(default_factory=list)
    idle_loops: list[LoopFacts] = field(default_factory=list)  # without circuit work, but long or under jit
    calls: list[CallFacts] = field(default_factory=list)
    jits: list[JitFacts] = field(default_factory=list)
    circuits: CircuitFacts = field(default_factory=CircuitFacts)
    contractions: ContractionFacts = field(default_factory=ContractionFacts)
    networks: list[NetworkFacts] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    requests: list[ReplayRequest] = field(default_factory=list)
    replays: list[ReplayResult] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    test_files: list[str] = field(default_factory=list)  # the modules that hold tests or fixtures
    inputs: list[str] = field(default_factory=list)  # the paths that an observed run looked at
    python: str = ""  # that ran the trial
    tensorcircuit: str = ""  # its version
    devices: str = ""
    device_peak_bytes: int = 0  # if the circuits ran on an accelerator
    device_limit_bytes: int = 0
    fusions: list[Fusion] = field(default_factory=list)
    device_stages: list[DeviceStage] = field(default_factory=list)
    size: ProgramSize | None = None
    time_by_part: dict[str, float] = field(default_factory=dict)  # fractions of the hottest jitted call

    @property
    def whole_seconds(self) -> float:
        """The time of a full run, as far as it can be projected."""
        return self.seconds + self.skipped_seconds
