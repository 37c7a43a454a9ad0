"""The gradient and the update of the parameters become one compiled step.

Outside jit, an optimizer dispatches a dozen small operations for each array, on each step. This
covers optax, `K.optimizer`, whose state is passed in and out, and updates written by hand. A logged
norm of the gradient is computed inside and returned as a scalar; the gradient itself is returned
only if the script uses it in another way.
"""

import ast
from dataclasses import dataclass

from ..probes.harness.records import Kind
from ..probes.harness.sites import dotted
from .effects import jumps, leaves_jax, side_effect
from .evidence import Evidence, Stake, cost
from .patch import Declined, Patch
from .placement import home
from .program import Program, is_call_of, last_name, walk
from .rule import Proposal, Rule
from .variables import Variable, Variables, variables_in

Assignment = ast.Assign | ast.AugAssign


@dataclass(frozen=True)
class Step:
    statements: list[ast.stmt]  # the gradient first
    block: list[ast.stmt]

    @property
    def others(self) -> list[ast.stmt]:
        return [statement for statement in self.block if statement not in self.statements]


def _unpacked(target: ast.expr) -> list[ast.expr]:
    """All three of `(loss, aux), gradient`."""
    return (
        [x for part in target.elts for x in _unpacked(part)] if isinstance(target, ast.Tuple | ast.List) else [target]
    )


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if not isinstance(statement, Assignment):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return [element for target in targets for element in _unpacked(target)]


def _reads(variables: Variables, statements: list[ast.stmt]) -> set[Variable]:
    return set(variables.read_by(statements))


def step_from(variables: Variables, gradient: ast.Assign) -> Step | None:
    """The array arithmetic that follows from a call, up to where it has changed the call's arguments."""
    program = variables.program
    block = program.block_of(gradient)
    statements: list[ast.stmt] = [gradient]
    for statement in block[block.index(gradient) + 1 :]:
        on_host = any(leaves_jax(program, call) for call in walk(statement, ast.Call))
        plain = _targets(statement) and all(map(dotted, _targets(statement))) and not on_host
        if plain and _reads(variables, [statement]) & variables.written_by(statements):
            statements.append(statement)
    parameters = _reads(variables, [gradient])
    while statements[1:] and not variables.written_by(statements[-1:]) & parameters:
        statements.pop()
    return Step(statements, block) if statements[1:] and all(map(dotted, _targets(gradient))) else None


def find(program: Program) -> list[ast.Assign]:
    """Gradients whose result goes on to change their own argument."""
    variables = variables_in(program)

    def is_gradient(call: ast.expr) -> bool:
        names = [last_name(node) for node in walk(variables.reach([call]), ast.expr)]
        return isinstance(call, ast.Call) and any("grad" in name or name == "vvag" for name in names)

    return [x for x in program.own(ast.Assign) if is_gradient(x.value) and step_from(variables, x)]


def _check_order(variables: Variables, step: Step) -> None:
    """Statements amid the step will run after it."""
    for other in step.block[step.block.index(step.statements[0]) : step.block.index(step.statements[-1])]:
        later = [x for x in step.statements if x.lineno > other.lineno]
        reads, writes = variables.captured_by([other]), variables.changed_by([other])
        clashes = (reads | writes) & variables.written_by(later) or writes & variables.captured_by(later)
        if other not in step.statements and (clashes or jumps([other])):
            raise Declined(f"line {other.lineno} has to run between the gradient and the update")


def _kinds(evidence: Evidence, step: Step) -> dict[str, Kind]:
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


def _inputs(evidence: Evidence, step: Step) -> dict[Variable, ast.expr]:
    """What the step reads before writing it, and may differ from one step to the next."""
    program, variables = evidence.program, evidence.variables
    loops, kinds = program.loops_around(step.statements[0]), _kinds(evidence, step)
    function = program.function_of(step.statements[0])
    each_step, each_run = variables.written_by(loops[:1] or step.block), variables.written_by(loops)
    found: dict[Variable, ast.expr] = {}
    for index, statement in enumerate(step.statements):
        for variable, use in variables.read_by([statement]).items():
            kind = kinds.get(dotted(use) or "")
            is_local = variable.scope is function and function is not program.tree
            is_data = kind.traceable if kind else not loops and _is_parameter(variables, variable, use)
            varies = variable in each_step or (is_data and (is_local or variable in each_run))
            if varies and variable not in variables.written_by(step.statements[:index]):
                if kind and not (kind.traceable or kind.name == "int"):
                    raise Declined(f"{dotted(use)} changes from step to step, and is no array")
                found.setdefault(variable, use)
    return found


def _is_parameter(variables: Variables, variable: Variable, use: ast.expr) -> bool:
    parent = variables.program.parents[use]
    as_object = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is use
    return not as_object and any(isinstance(x, ast.arg) for x in variables.bindings.get(variable, []))


def _norms(evidence: Evidence, step: Step) -> list[ast.Call]:
    """Norms of the gradient that the rest of the block takes."""
    gradients = {dotted(target) for target in _targets(step.statements[0])[-1:]}
    calls = [x for x in walk(step.others, ast.Call) if is_call_of(x, "norm", "global_norm", "tree_norm")]
    unchanged = not evidence.variables.written_by(step.statements[1:]) & {
        evidence.variables.of(x) for x in _targets(step.statements[0])
    }
    later = [x for x in calls if x.lineno > step.statements[0].lineno and len(x.args) == 1 and not x.keywords]
    return [x for x in later if dotted(x.args[0]) in gradients and unchanged]


def _outputs(evidence: Evidence, step: Step, inputs: dict[Variable, ast.expr], norms: list[ast.Call]) -> list[ast.expr]:
    variables = evidence.variables
    inside = {node for tree in (*step.statements, *norms) for node in ast.walk(tree)}
    targets = {variables.of(x): x for statement in step.statements for x in _targets(statement)}
    needed = {x for x in targets if not inside.issuperset(variables.uses[x])}.union(inputs)
    return [target for variable, target in targets.items() if variable in needed or isinstance(target, ast.Attribute)]


def rewrite(gradient: ast.Assign, evidence: Evidence) -> list[Proposal]:
    program, variables, facts = evidence.program, evidence.variables, evidence.call(gradient.value)
    step = step_from(variables, gradient)
    if step is None or facts is None or facts.direct_calls < 2:
        return []
    _check_order(variables, step)
    if effect := side_effect(variables, step.statements):
        raise Declined(effect)
    inputs, norms = _inputs(evidence, step), _norms(evidence, step)
    outputs = _outputs(evidence, step, inputs, norms)
    local = variables.written_by(step.statements)
    place = home(variables, step.statements, gradient, frozenset(local.union(inputs)))
    if place is None:
        raise Declined("the step reads a variable that changes between steps")
    patch = Patch(program, min(place, gradient, key=lambda node: node.lineno))
    comment = "# The gradient and the update run as one compiled step."
    _write(patch, evidence, step, place, comment, list(inputs.values()), outputs, norms)
    stake = evidence.cost_of_lines(step.statements[1:]) + (Stake() if facts.jitted else cost(facts).times(0.5, 0.95))
    return [Proposal.of(patch, gradient, "the gradient and the update become one jitted step", comment, stake)]


def _write(
    patch: Patch,
    evidence: Evidence,
    step: Step,
    place: ast.stmt,
    comment: str,
    inputs: list[ast.expr],
    outputs: list[ast.expr],
    norms: list[ast.Call],
) -> None:
    source, program, kinds = patch.source, patch.program, _kinds(evidence, step)
    given, returned = ([dotted(node) or "" for node in nodes] for nodes in (inputs, outputs))
    local = {name: patch.fresh(name.replace(".", "_")) for name in dict.fromkeys(given + returned) if "." in name}
    edits = [
        source.replacing(x, local[name]) for x in walk(step.statements, ast.Attribute) if (name := dotted(x)) in local
    ]
    before, body = [], []
    for statement in step.statements:
        call = statement.value if isinstance(statement, Assignment) else None
        owner = dotted(call.func.value) if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None
        if not (isinstance(call, ast.Call) and owner and kinds.get(owner) == Kind("optimizer")):
            body.append(source.block([statement], edits))
            continue
        if len(call.args) != 2:
            raise Declined(f"line {call.lineno} does not pass the gradient and the parameters by position")
        # K.optimizer keeps its state in Python, where a jit would freeze it.
        state = local[f"{owner}.state"] = patch.fresh("optimizer_state")
        given, returned = [*given, f"{owner}.state"], [*returned, f"{owner}.state"]
        grads, params = (source.code(argument, edits) for argument in call.args)
        updates = patch.fresh("updates")
        start = f"{owner}.state = {owner}.optimizer.init({source.code(call.args[1])})"
        before.append(patch.function(f"if {owner}.state is None:", start))
        body.append(f"{updates}, {state} = {owner}.optimizer.update({grads}, {state})")
        applied = source.replacing(call, f"{patch.module('optax')}.apply_updates({params}, {updates})")
        body.append(source.block([statement], [applied, *edits]))
    results = [local.get(name, name) for name in returned]
    for norm in norms:
        returned.append(patch.fresh("gradient_norm"))
        on_host = leaves_jax(program, norm)
        results.append(
            f"{patch.module('jax.numpy')}.linalg.norm({source.code(norm.args[0])})" if on_host else source.code(norm)
        )
        patch.replace(norm, returned[-1])
    name = patch.fresh("train_step")
    header = f"{comment}\n@{patch.module('jax')}.jit\ndef {name}({', '.join(local.get(x, x) for x in given)}):"
    patch.insert_before(place, patch.function(header, *body, f"return {', '.join(results)}"))
    patch.replace_statement(
        step.statements[0], "\n".join([*before, f"{', '.join(returned)} = {name}({', '.join(given)})"])
    )
    for statement in step.statements[1:]:
        patch.replace_statement(statement, "")


RULE = Rule(
    name="step_jit",
    summary="Put the whole optimizer step under jit.",
    tradeoff="If the gradient is also called elsewhere, it is compiled twice.",
    find=find,
    rewrite=rewrite,
)
