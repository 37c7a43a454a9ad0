"""The fuse pass: packs the operations of a circuit into few steps, each of which reads the state once.

A step first applies any number of CNOTs, swaps and diagonal gates, as one permutation and one phase.
Then it applies one matrix to a few qubits: the product of all the gates that can wait for it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...circuit.gate_forms import FIXED
from ...circuit.tape import Op

# Chains are padded to the longest, so that one must stay short.
LONGEST_CHAIN = 16
# The time of a phase, in steps.
PHASE_COST = 0.6

CNOT, SWAP = FIXED["cnot"], FIXED["swap"]


@dataclass(eq=False)
class Chain:
    """Operations within the same qubits, which are multiplied into one matrix."""

    qubits: tuple[int, ...]
    ops: list[Op]


@dataclass
class FusedStep:
    chains: list[Chain] = field(default_factory=list)
    before: Sequence[Op] = ()  # these only permute the basis states or change their phases

    @property
    def has_phase(self) -> bool:
        return any(op.form not in (CNOT, SWAP) for op in self.before)


def _touched(op: Op) -> tuple[int, ...]:
    return op.qubits + tuple(qubit for qubit, _ in op.controls)


def _stands_alone(op: Op) -> bool:
    return bool(op.controls) or len(op.qubits) > 2


def _keeps_basis(op: Op) -> bool:
    return op.form is not None and not op.controls and (op.form.phases is not None or op.form in (CNOT, SWAP))


def fixed_start(ops: Sequence[Op]) -> tuple[tuple[Op, ...], tuple[Op, ...]]:
    """Return the unitary gates without an angle that follow no other kind on their qubits, and the rest."""
    fixed, rest = [], []
    varied: set[int] = set()
    for op in ops:
        if op.form and op.form.unitary and not (op.slot or op.jump) and varied.isdisjoint(_touched(op)):
            fixed.append(op)
        else:
            rest.append(op)
            varied.update(_touched(op))
    return tuple(fixed), tuple(rest)


def _chained(ops: Sequence[Op]) -> set[int]:
    """Return the positions of the gates that need a matrix, and of those that can join such a neighbour."""
    chained = {at for at, op in enumerate(ops) if not _keeps_basis(op)}
    for order in (range(len(ops)), reversed(range(len(ops)))):
        # By qubit: the qubits of the chain that is open on it.
        open_on: dict[int, set[int]] = {}
        for at in order:
            op, qubits = ops[at], set(ops[at].qubits)
            chains = [open_on.get(qubit, set()) for qubit in qubits]
            if all(qubits <= chain and chain is chains[0] for chain in chains) and not _stands_alone(op):
                chained.add(at)
            else:
                is_open = at in chained and not _stands_alone(op)
                open_on |= dict.fromkeys(_touched(op), qubits if is_open else set())
    return chained


def _stages(ops: Sequence[Op], chained: set[int]) -> dict[int, list[Op]]:
    """Place each operation as early as its qubits allow: in an even stage if it is chained, else in an odd one."""
    stages: dict[int, list[Op]] = defaultdict(list)
    reached: dict[int, int] = defaultdict(int)
    for at, op in enumerate(ops):
        stage = max(reached[qubit] for qubit in _touched(op))
        stage += (stage + (at not in chained)) % 2
        stages[stage].append(op)
        reached.update(dict.fromkeys(_touched(op), stage))
    return stages


def _chains(ops: Sequence[Op]) -> list[Chain]:
    chains: dict[Chain, None] = {}
    last: dict[int, Chain] = {}
    for op in ops:
        before = list(dict.fromkeys(last.get(qubit) for qubit in op.qubits))
        joinable = [x for x in before if x and len(x.ops) < LONGEST_CHAIN and not _stands_alone(x.ops[0])]
        joinable = [] if _stands_alone(op) else joinable
        if len(before) == len(joinable) == 1:
            joinable[0].ops.append(op)
            continue
        absorbed = [chain for chain in joinable if len(chain.qubits) == 1]
        for chain in absorbed:
            del chains[chain]
        chain = Chain(op.qubits, [*(earlier for x in absorbed for earlier in x.ops), op])
        chains[chain] = None
        last |= dict.fromkeys(_touched(op), chain)
    return list(chains)


def _packed(chains: list[Chain], width: int) -> list[FusedStep]:
    """Put each chain into the first step that has room after those that it must follow."""
    steps: list[FusedStep] = []
    room: list[int] = []
    earliest: dict[int, int] = defaultdict(int)
    for chain in chains:
        alone = _stands_alone(chain.ops[0])
        touched, need = (_touched(chain.ops[0]), width) if alone else (chain.qubits, len(chain.qubits))
        fitting = (at for at in range(max(earliest[qubit] for qubit in touched), len(steps)) if room[at] >= need)
        if (at := next(fitting, len(steps))) == len(steps):
            steps.append(FusedStep())
            room.append(width)
        steps[at].chains.append(chain)
        room[at] -= need
        earliest.update(dict.fromkeys(touched, at + 1))
    return steps


def _steps(ops: Sequence[Op], chained: set[int], width: int) -> list[FusedStep]:
    stages, steps = _stages(ops, chained), []
    for stage in range(0, max(stages, default=0) + 2, 2):
        packed = _packed(_chains(stages[stage]), width)
        if stages[stage - 1]:
            packed = packed or [FusedStep()]
            packed[0].before = stages[stage - 1]
        steps += packed
    return steps


def _cost(steps: list[FusedStep]) -> float:
    return sum(1 + PHASE_COST * step.has_phase if step.chains or step.has_phase else 0 for step in steps)


def fused(ops: Sequence[Op], width: int) -> list[FusedStep]:
    """Return the cheapest of three packings, since permutations and phases pay only where they come in layers."""
    permuting = {at for at, op in enumerate(ops) if op.form in (CNOT, SWAP)}
    everything, joined = set(range(len(ops))), _chained(ops)
    choices = dict.fromkeys(map(frozenset, (everything, joined | (everything - permuting), joined)))
    return min((_steps(ops, set(chained), width) for chained in choices), key=_cost)


def unfused(ops: Sequence[Op]) -> list[FusedStep]:
    return [FusedStep([Chain(op.qubits, [op])]) for op in ops]
