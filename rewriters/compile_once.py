"""A jit that is built anew in a sweep, or traced anew for each value, is compiled once.

The jitted function moves out of the sweep together with the definitions that it needs, and the
values that it captured become arguments, so that it cannot keep the first ones. A static argument
that takes one real value after another becomes a traced one.
"""

import ast
from dataclasses import dataclass, field

from ..probes.harness.records import JitFacts
from .effects import side_effect
from .evidence import Evidence, Stake
from .patch import Declined, Patch
from .program import Program, last_name, position, walk
from .rule import Proposal, Rule
from .transforms import jits_in, static_keywords
from .variables import Variable


def find(program: Program) -> list[ast.expr]:
    """Each jit within a function or a loop, or with static arguments."""
    return [
        jit
        for jit in jits_in(program)
        if program.function_of(jit) is not program.tree or program.loops_around(jit) or static_keywords(jit)
    ]


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, variables = evidence.program, evidence.variables
    statement = program.statement_of(jit)
    held = variables.written_by([statement])
    calls = [
        facts
        for call in program.own(ast.Call)
        if (call.func is jit or variables.of(call.func) in held) and (facts := evidence.call(call)) and facts.jitted
    ]
    stagings, built = sum(x.stagings for x in calls), evidence.jit(jit.lineno)
    if built and not calls:  # it is called under another name
        calls = [x for x in evidence.record.calls if x.jitted and x.callees > 1]
        stagings = sum(x.stagings for x in calls)
    if stagings < 2:
        return []
    stake = Stake(sum(x.staging_seconds for x in calls) * (1 - 1 / stagings))
    if built:
        return [_lifted(jit, evidence, built, stake)]
    changing = {
        key for x in calls for key, seen in x.arguments.items() if seen.kind.name == "float" and seen.distinct > 1
    }
    return _traced(jit, evidence, changing, stake)


def _traced(jit: ast.expr, evidence: Evidence, changing: set[str], stake: Stake) -> list[Proposal]:
    program = evidence.program
    statement = program.statement_of(jit)
    for function in (
        walk(evidence.variables.reach([statement]), ast.FunctionDef)[:1]
        if not isinstance(statement, ast.FunctionDef)
        else [statement]
    ):
        pairs = [{str(index), parameter.arg} for index, parameter in enumerate(function.args.args)]
        changing = changing.union(*(pair for pair in pairs if pair & changing))
    patch = Patch(program, jit)
    for keyword in static_keywords(jit):
        listed = getattr(keyword.value, "elts", [keyword.value])
        kept = [x for x in listed if not (isinstance(x, ast.Constant) and str(x.value) in changing)]
        if len(kept) < len(listed):
            patch.replace(keyword.value, ast.unparse(ast.Tuple(kept)))
    if not patch.edits:
        return []
    comment = "# Real arguments are traced and not static, so that a new value needs no new compile."
    patch.insert_before(statement, comment)
    return [Proposal.of(patch, jit, "a static argument that keeps changing is traced", comment, stake, "trace")]


@dataclass
class _Closure:
    """What a jitted function needs from the code that builds it."""

    traced: list[str] = field(default_factory=list)
    static: list[str] = field(default_factory=list)
    definitions: list[ast.stmt] = field(default_factory=list)


def _bindings_before(statement: ast.stmt, variable: Variable, evidence: Evidence) -> list[ast.AST]:
    """Without the one in `f = jit(f)`, where the `f` that is jitted has just been defined."""
    program, bindings = evidence.program, evidence.variables.bindings.get(variable, [])
    others = [x for x in bindings if not program.contains(statement, x)]
    block = program.block_of(statement)
    return (
        others
        if others and all(program.statement_of(x) in block[: block.index(statement)] for x in others)
        else bindings
    )


def _can_be_copied(evidence: Evidence, variable: Variable, definition: ast.stmt) -> bool:
    is_parameter = isinstance(evidence.variables.bindings[variable][0], ast.arg)
    is_whole = not is_parameter and not evidence.variables.is_mutated(variable)
    return is_whole and isinstance(definition, ast.FunctionDef | ast.Assign)


def _closure(code: ast.AST, evidence: Evidence, built: JitFacts) -> _Closure:
    program, variables = evidence.program, evidence.variables
    top, statement = program.top_statement_of(code), program.statement_of(code)
    sweeps = [x for x in program.own(ast.stmt) if isinstance(x, ast.For | ast.While)]
    swept = variables.changed_by([x for x in sweeps if any(program.contains(y, code) for y in variables.reach([x]))])
    block = program.block_of(statement)
    afterwards = variables.written_by(block[block.index(statement) + 1 :])

    def varies(variable: Variable) -> bool:
        return variable in swept or (variable.scope is not None and program.contains(top, variable.scope))

    closure, waiting, seen = _Closure(), [code], set()
    while waiting:
        for variable in variables.read_by([waiting.pop()]):
            bindings = _bindings_before(statement, variable, evidence)
            indirect = variables.captured_by(variables.definitions(variable))
            if variable in seen or not (varies(variable) or any(map(varies, indirect))):
                continue
            seen.add(variable)
            # An attribute that the sweep leaves alone comes along with its object.
            if variable.scope is None and (swept | afterwards).isdisjoint({variable, *indirect}):
                continue
            found = built.variables.get(variable.name) if variable.scope else None
            definition = program.statement_of(bindings[0]) if len(bindings) == 1 else None
            if variable in afterwards or variable.scope is None:
                raise Declined(f"{variable.name} changes after the jit is built")
            if found and found.kind.traceable:
                closure.traced.append(variable.name)
            elif found and found.kind.name == "int":
                (closure.static if found.distinct * 2 <= built.builds else closure.traced).append(variable.name)
            elif definition and _can_be_copied(evidence, variable, definition):
                closure.definitions.append(definition)
                waiting.append(definition)
            elif (
                found
                and found.distinct < built.builds
                and (found.kind.name == "static" or found.kind.detail == "hashable")
            ):
                closure.static.append(variable.name)
            else:
                raise Declined(f"it captures {variable.name}, which is neither an array nor a constant")
    closure.definitions = sorted(set(closure.definitions) - {statement}, key=position)
    return closure


def _lifted(jit: ast.expr, evidence: Evidence, built: JitFacts, stake: Stake) -> Proposal:
    program, variables, source = evidence.program, evidence.variables, evidence.program.source
    statement = program.statement_of(jit)
    decorated = statement if isinstance(statement, ast.FunctionDef) and jit in statement.decorator_list else None
    if decorated and decorated.decorator_list[0] is not jit:
        raise Declined("another decorator wraps the jit")
    code: ast.expr | ast.stmt = decorated or getattr(jit, "args", [])[0]
    closure = _closure(code, evidence, built)
    if effect := side_effect(variables, [code, *closure.definitions]):
        raise Declined(effect)
    patch = Patch(program, jit)
    parameters = closure.static + closure.traced
    static = [*range(len(closure.static)), *(len(parameters) + index for index in _static_positions(jit))]
    inner = decorated.name if decorated else last_name(getattr(statement, "targets", [code])[0]) or "function"
    name, functools, jax = patch.fresh(f"compiled_{inner}"), patch.module("functools"), patch.module("jax")
    body = [source.block([definition]) for definition in closure.definitions]
    if decorated:
        lines = source.block([decorated]).split("\n")
        first = next(index for index, line in enumerate(lines) if line.startswith("@"))
        body.append("\n".join(lines[:first] + lines[first + 1 + (jit.end_lineno or 0) - jit.lineno :]))
    callee = inner if decorated else f"({source.code(code)})" if isinstance(code, ast.Lambda) else source.code(code)
    rest, named = patch.fresh("args"), patch.fresh("kwargs")
    comment = f"# Compiled once for the whole sweep{': ' * bool(parameters)}{', '.join(parameters)}"
    comment += " is now passed in." if len(parameters) == 1 else " are now passed in." if parameters else "."
    decorator = f"@{functools}.partial({jax}.jit, static_argnums={static})" if static else f"@{jax}.jit"
    header = f"{comment}\n{decorator}\ndef {name}({', '.join([*parameters, f'*{rest}', f'**{named}'])}):"
    lifted = patch.function(header, "\n\n".join([*body, f"return {callee}(*{rest}, **{named})"]))
    patch.insert_before(program.top_statement_of(jit), lifted)
    bound = f"{functools}.partial({', '.join([name, *parameters])})" if parameters else name
    patch.replace_statement(decorated, f"{inner} = {bound}") if decorated else patch.replace(jit, bound)
    _remove_unused(patch, evidence, closure.definitions, code)
    return Proposal.of(patch, code, f"{inner} is compiled once, and not for each value of the sweep", comment, stake)


def _static_positions(jit: ast.expr) -> list[int]:
    values = [x for keyword in getattr(jit, "keywords", []) for x in getattr(keyword.value, "elts", [keyword.value])]
    positions = [x.value for x in values if isinstance(x, ast.Constant) and type(x.value) is int]
    if (
        len(positions) < len(values)
        or getattr(jit, "args", [])[1:]
        or len(static_keywords(jit)) < len(getattr(jit, "keywords", []))
    ):
        raise Declined("the jit has options other than literal static_argnums")
    return positions


def _remove_unused(patch: Patch, evidence: Evidence, definitions: list[ast.stmt], code: ast.AST) -> None:
    """A local definition that only the jitted function used has moved with it."""
    program, variables = evidence.program, evidence.variables
    gone, statement = set(ast.walk(code)), program.statement_of(code)
    for definition in reversed(definitions):
        bound = variables.written_by([definition])
        uses = [use for variable in bound for use in variables.uses[variable]]
        if bound <= variables.written_by([statement]):  # from there on, the name means the jitted function
            uses = [x for x in uses if position(x) < position(statement)]
        if program.parents[definition] is not program.tree and gone.issuperset(uses):
            gone.update(ast.walk(definition))
            patch.replace_statement(definition, "")


RULE = Rule(
    name="compile_once",
    summary="Compile once a jit that is rebuilt or retraced in a loop.",
    tradeoff="What was a constant is now an argument, which XLA can no longer fold.",
    find=find,
    rewrite=rewrite,
    variants=("trace",),
)
