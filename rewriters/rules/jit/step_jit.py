"""The gradient and the update of the parameters become one compiled step.

Outside jit, an optimizer dispatches a dozen small operations for each array, on each step. This covers optax,
`K.optimizer`, whose state is passed in and out, and updates written by hand. A logged norm of the gradient is
computed inside and returned as a scalar; the gradient itself is returned only if the script uses it in another way.

Proved from the source: all that it calls is known to be free of side effects. Other statements between the gradient
and the update can be moved behind the step. Arithmetic on the loop's integers, such as `1 / (1 + step**3)`, stays in
Python and is passed in. With `K.optimizer`, the back end is always JAX.

Checked when the script runs: as for the rule `jit`, `guarded_jit` replaces the plain jit wherever the source leaves
something open. If a check fails, the step runs without jit.
"""

import ast
from dataclasses import dataclass

from ....probes.harness.protocol import Kind
from ....probes.harness.source_spans import dotted
from ...analysis.dataflow import Dataflow, dataflow_of
from ...analysis.effects import jumps, side_effect
from ...analysis.host_transfers import leaves_jax
from ...analysis.program import Program, is_call_of, last_name, walk
from ...analysis.scopes import Variable
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence, cost
from ...rule import Proposal, Rule
from ._guards import as_decorator, is_always_traceable, jit_and_options, may_hold_integers, place_jit
from ._host_arithmetic import host_arithmetic, is_real
from ._step_function import Signature, write_step

Assignment = ast.Assign | ast.AugAssign


@dataclass(frozen=True)
class TrainingStep:
    statements: list[ast.stmt]  # the gradient first
    block: list[ast.stmt]

    @property
    def others(self) -> list[ast.stmt]:
        return [statement for statement in self.block if statement not in self.statements]


def _unpacked(target: ast.expr) -> list[ast.expr]:
    """Return all three names of a target such as `(loss, aux), gradient`."""
    return (
        [x for part in target.elts for x in _unpacked(part)] if isinstance(target, ast.Tuple | ast.List) else [target]
    )


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if not isinstance(statement, Assignment):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return [element for target in targets for element in _unpacked(target)]


def _reads(dataflow: Dataflow, statements: list[ast.stmt]) -> set[Variable]:
    return set(dataflow.read_by(statements))


def step_from(dataflow: Dataflow, gradient: ast.Assign) -> TrainingStep | None:
    """Return the array arithmetic that follows from a call, up to where it has changed the call's arguments."""
    program = dataflow.program
    block = program.block_of(gradient)
    statements: list[ast.stmt] = [gradient]
    for statement in block[block.index(gradient) + 1 :]:
        on_host = any(leaves_jax(program, call) for call in walk(statement, ast.Call))
        plain = _targets(statement) and all(map(dotted, _targets(statement))) and not on_host
        if plain and _reads(dataflow, [statement]) & dataflow.written_by(statements):
            statements.append(statement)
    parameters = _reads(dataflow, [gradient])
    while statements[1:] and not dataflow.written_by(statements[-1:]) & parameters:
        statements.pop()
    return TrainingStep(statements, block) if statements[1:] and all(map(dotted, _targets(gradient))) else None


def find(program: Program) -> list[ast.Assign]:
    """Return the gradients whose result goes on to change their own argument."""
    dataflow = dataflow_of(program)

    def is_gradient(call: ast.expr) -> bool:
        names = [last_name(node) for node in walk(dataflow.reach([call]), ast.expr)]
        return isinstance(call, ast.Call) and any("grad" in name or name == "vvag" for name in names)

    return [x for x in program.own(ast.Assign) if is_gradient(x.value) and step_from(dataflow, x)]


def _check_order(dataflow: Dataflow, step: TrainingStep) -> None:
    """Decline unless the statements amid the step can run after it."""
    for other in step.block[step.block.index(step.statements[0]) : step.block.index(step.statements[-1])]:
        later = [x for x in step.statements if x.lineno > other.lineno]
        reads, writes = dataflow.captured_by([other]), dataflow.changed_by([other])
        clashes = (reads | writes) & dataflow.written_by(later) or writes & dataflow.captured_by(later)
        if other not in step.statements and (clashes or jumps([other])):
            raise Declined(f"line {other.lineno} has to run between the gradient and the update")


def _kinds(evidence: Evidence, step: TrainingStep) -> dict[str, Kind]:
    loops = evidence.program.loops_around(step.statements[0])
    heads = [
        loop.iter if isinstance(loop, ast.For) else loop.test for loop in loops if isinstance(loop, ast.For | ast.While)
    ]
    kinds = {
        name: kind for head in heads[:1] if (facts := evidence.loop(head)) for name, kind in facts.variables.items()
    }
    for call in walk(step.statements, ast.Call):
        if seen := evidence.call(call):
            receiver = dotted(call.func.value) if isinstance(call.func, ast.Attribute) else None
            kinds |= {receiver: seen.receiver} if receiver and seen.receiver else {}
    return kinds


def _inputs(evidence: Evidence, step: TrainingStep) -> dict[Variable, ast.expr]:
    """Return what the step reads before writing it, and what may differ from one step to the next."""
    program, dataflow = evidence.program, evidence.dataflow
    loops, kinds = program.loops_around(step.statements[0]), _kinds(evidence, step)
    function = program.function_of(step.statements[0])
    each_step, each_run = dataflow.written_by(loops[:1] or step.block), dataflow.written_by(loops)
    found: dict[Variable, ast.expr] = {}
    for index, statement in enumerate(step.statements):
        for variable, use in dataflow.read_by([statement]).items():
            kind = kinds.get(dotted(use) or "")
            is_local = variable.scope is function and function is not program.tree
            is_data = kind.traceable if kind else not loops and _is_parameter(dataflow, variable, use)
            varies = variable in each_step or (is_data and (is_local or variable in each_run))
            if varies and variable not in dataflow.written_by(step.statements[:index]):
                if kind and not (kind.traceable or kind.name == "int"):
                    raise Declined(f"{dotted(use)} changes from step to step, and is no array")
                found.setdefault(variable, use)
    return found


def _is_parameter(dataflow: Dataflow, variable: Variable, use: ast.expr) -> bool:
    parent = dataflow.program.parents[use]
    as_object = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is use
    return not as_object and any(isinstance(x, ast.arg) for x in dataflow.bindings.get(variable, []))


def _norms(evidence: Evidence, step: TrainingStep) -> list[ast.Call]:
    """Return the norms of the gradient that the rest of the block takes."""
    gradients = {dotted(target) for target in _targets(step.statements[0])[-1:]}
    calls = [x for x in walk(step.others, ast.Call) if is_call_of(x, "norm", "global_norm", "tree_norm")]
    unchanged = not evidence.dataflow.written_by(step.statements[1:]) & {
        evidence.dataflow.variable_of(x) for x in _targets(step.statements[0])
    }
    later = [x for x in calls if x.lineno > step.statements[0].lineno and len(x.args) == 1 and not x.keywords]
    return [x for x in later if dotted(x.args[0]) in gradients and unchanged]


def _outputs(
    evidence: Evidence, step: TrainingStep, inputs: dict[Variable, ast.expr], norms: list[ast.Call]
) -> list[ast.expr]:
    dataflow = evidence.dataflow
    inside = {node for tree in (*step.statements, *norms) for node in ast.walk(tree)}
    targets = {dataflow.variable_of(x): x for statement in step.statements for x in _targets(statement)}
    needed = {x for x in targets if not inside.issuperset(dataflow.uses[x])}.union(inputs)
    return [target for variable, target in targets.items() if variable in needed or isinstance(target, ast.Attribute)]


def _optimizer(call: ast.AST, kinds: dict[str, Kind]) -> ast.expr | None:
    """Return the `K.optimizer` whose method a call is."""
    owner = call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None
    return owner if owner and kinds.get(dotted(owner) or "") == Kind("optimizer") else None


def rewrite(gradient: ast.Assign, evidence: Evidence) -> list[Proposal]:
    program, dataflow, facts = evidence.program, evidence.dataflow, evidence.call(gradient.value)
    step = step_from(dataflow, gradient)
    if step is None or facts is None or facts.direct_calls < 2:
        return []
    _check_order(dataflow, step)
    kinds, written = facts.variables | _kinds(evidence, step), dataflow.written_by(step.statements)
    updates = {x: owner for x in step.statements if (owner := _optimizer(getattr(x, "value", x), kinds))}
    if effect := side_effect(dataflow, step.statements, owned=list(updates.values())):
        raise Declined(effect)
    inputs, norms = _inputs(evidence, step), _norms(evidence, step)
    outputs = _outputs(evidence, step, inputs, norms)
    seen = {x: kinds.get(dotted(use) or "") for x, use in dataflow.read_by(step.statements).items()}
    integers = {x for x in inputs if seen[x] == Kind("int")} - written
    on_device = written.union(x for x, kind in seen.items() if kind and kind.name in ("array", "tree"))
    scalars = [x for statement in step.statements for x in host_arithmetic(dataflow, statement, integers, on_device)]
    inside = set(walk(step.statements, ast.expr)).difference(walk(scalars, ast.expr))
    compiled = {dataflow.variable_of(x) for x in inside}
    inputs = {x: use for x, use in inputs.items() if x in compiled}
    passed = written.union(inputs, seen.keys() - compiled)
    place, compared = place_jit(dataflow, step.statements, gradient, passed, list(updates.values()))
    if updates:
        evidence.check_backend()
    is_proved = all(map(is_real, scalars)) and not any(may_hold_integers(seen[x]) for x in inputs)
    patch = Patch(program, min(place, gradient, key=lambda node: node.lineno))
    jit = jit_and_options(patch, is_proved and is_always_traceable(evidence, step.statements, inputs), compared)
    comment = "# The gradient and the update run as one compiled step."
    signature = Signature(list(inputs.values()), scalars, outputs, norms)
    write_step(patch, step.statements, signature, updates, place, f"{comment}\n{as_decorator(patch, jit)}")
    saving = evidence.cost_of_lines(step.statements[1:])
    saving += EstimatedSaving() if facts.jitted else cost(facts).times(0.5, 0.95)
    return [Proposal.of(patch, gradient, "the gradient and the update become one jitted step", comment, saving)]


RULE = Rule(
    name="step_jit",
    summary="Put the whole optimizer step under jit.",
    tradeoff="If the gradient is also called elsewhere, it is compiled twice.",
    find=find,
    rewrite=rewrite,
    guards_backend=True,
)
