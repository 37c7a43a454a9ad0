"""A jit that is built anew in a sweep, or traced anew for each value, is compiled once.

In a sweep over a field `h`, a `jit` that is built inside the loop compiles once for each `h`. The rule moves the
jitted function in front of the loop, with the definitions that it needs, and makes `h` an argument. Likewise, a real
number that was declared static becomes an ordinary argument.

Proved from the source: all that it calls is known to be free of side effects, and no captured value changes after
the jit is built. A static argument is traced only if no branch can need its value.

Checked when the script runs: `guarded_jit` compares the other values that may change during the sweep, and checks
traced integers. Where a call fails these checks or cannot be traced, it gets a jit of its own with the values built
in, as before.
"""

import ast
from dataclasses import dataclass, field

from ....probes.harness.protocol import JitFacts
from ...analysis.dataflow import Dataflow
from ...analysis.effects import may_change, side_effect
from ...analysis.jit_placement import uses_in_script
from ...analysis.jit_sites import jits_in, static_keywords
from ...analysis.program import Program, last_name, position, walk
from ...analysis.scopes import Variable
from ...analysis.traced_values import parameters_for
from ...declined import Declined
from ...editing.patch import Patch
from ...profile_view import EstimatedSaving, Evidence
from ...rule import Proposal, Rule
from ._guards import as_decorator, is_always_traceable, jit_and_options, may_hold_integers, spelled_at


def find(program: Program) -> list[ast.expr]:
    """Return each jit that lies within a function or a loop, or has static arguments."""
    return [
        jit
        for jit in jits_in(program)
        if program.function_of(jit) is not program.tree or program.loops_around(jit) or static_keywords(jit)
    ]


def rewrite(jit: ast.expr, evidence: Evidence) -> list[Proposal]:
    program, dataflow = evidence.program, evidence.dataflow
    statement = program.statement_of(jit)
    held = dataflow.written_by([statement])
    calls = [
        facts
        for call in program.own(ast.Call)
        if (call.func is jit or dataflow.variable_of(call.func) in held)
        and (facts := evidence.call(call))
        and facts.jitted
    ]
    stagings, built = sum(x.stagings for x in calls), evidence.jit(jit.lineno)
    if built and not calls:  # it is called under another name
        calls = [x for x in evidence.record.calls if x.jitted and x.callees > 1]
        stagings = sum(x.stagings for x in calls)
    if stagings < 2:
        return []
    saving = EstimatedSaving(sum(x.staging_seconds for x in calls) * (1 - 1 / stagings))
    if built:
        return [_lifted(jit, evidence, built, saving)]
    changing = {
        key for x in calls for key, seen in x.arguments.items() if seen.kind.name == "float" and seen.distinct > 1
    }
    return _traced(jit, evidence, changing, saving)


def _traced(jit: ast.expr, evidence: Evidence, changing: set[str], saving: EstimatedSaving) -> list[Proposal]:
    program = evidence.program
    statement = program.statement_of(jit)
    for function in (
        walk(evidence.dataflow.reach([statement]), ast.FunctionDef)[:1]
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
    callee = statement if isinstance(statement, ast.FunctionDef) else jit
    if not is_always_traceable(evidence, [callee], parameters_for(evidence.dataflow, callee, list(changing))):
        raise Declined("a static argument keeps changing, but some run may need its value in Python")
    comment = "# Real arguments are traced and not static, so that a new value needs no new compile."
    patch.insert_before(statement, comment)
    return [Proposal.of(patch, jit, "a static argument that keeps changing is traced", comment, saving, "trace")]


@dataclass
class _Closure:
    """What a jitted function needs from the code that builds it."""

    traced: list[str] = field(default_factory=list)
    static: list[str] = field(default_factory=list)
    definitions: list[ast.stmt] = field(default_factory=list)
    variables: set[Variable] = field(default_factory=set)  # behind all of these


def _bindings_before(statement: ast.stmt, variable: Variable, evidence: Evidence) -> list[ast.AST]:
    """Return a variable's bindings, leaving out that of `f = jit(f)` where `f` has just been defined."""
    program, bindings = evidence.program, evidence.dataflow.bindings.get(variable, [])
    others = [x for x in bindings if not program.contains(statement, x)]
    block = program.block_of(statement)
    return (
        others
        if others and all(program.statement_of(x) in block[: block.index(statement)] for x in others)
        else bindings
    )


def _can_be_copied(evidence: Evidence, variable: Variable, definition: ast.stmt) -> bool:
    is_parameter = isinstance(evidence.dataflow.bindings[variable][0], ast.arg)
    is_whole = not is_parameter and not evidence.dataflow.is_mutated(variable)
    return is_whole and isinstance(definition, ast.FunctionDef | ast.Assign)


def _closure(code: ast.AST, evidence: Evidence, built: JitFacts) -> _Closure:
    program, dataflow = evidence.program, evidence.dataflow
    top, statement = program.top_statement_of(code), program.statement_of(code)
    sweeps = [x for x in program.own(ast.stmt) if isinstance(x, ast.For | ast.While)]
    swept = dataflow.changed_by([x for x in sweeps if any(program.contains(y, code) for y in dataflow.reach([x]))])
    block = program.block_of(statement)
    afterwards = dataflow.written_by(block[block.index(statement) + 1 :])

    def varies(variable: Variable) -> bool:
        return variable in swept or (variable.scope is not None and program.contains(top, variable.scope))

    closure, waiting, seen = _Closure(), [code], set()
    while waiting:
        for variable in dataflow.read_by([waiting.pop()]):
            bindings = _bindings_before(statement, variable, evidence)
            indirect = dataflow.captured_by(dataflow.definitions(variable))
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
            closure.variables.add(variable)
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


def _compared(dataflow: Dataflow, code: ast.AST, closure: _Closure) -> list[str]:
    """Return the other values that may change between two builds of the jit, which each call has to compare."""
    lifetime, readers = uses_in_script(dataflow, code), [code, *closure.definitions]
    changing, rebound = may_change(dataflow, lifetime, readers), dataflow.changed_by(lifetime)
    for variable, use in dataflow.read_by(dataflow.reach(readers)).items():
        is_data = not (dataflow.program.qualified(use) or dataflow.aliases.code_in(use) or dataflow.is_backend(use))
        is_shared = variable.scope is dataflow.program.tree and variable in rebound
        if is_shared and is_data and (dataflow.bindings[variable][1:] or dataflow.is_mutated(variable)):
            changing[variable] = use
    others = {x: use for x, use in changing.items() if x not in closure.variables or x.name in closure.static}
    return spelled_at(dataflow, others, dataflow.program.top_statement_of(code))


def _is_proved(evidence: Evidence, code: ast.AST, closure: _Closure, built: JitFacts) -> bool:
    """Return whether a plain jit serves every run, now that it traces the values that it captured."""
    traced = [x for x in closure.variables if x.name in closure.traced]
    return (
        all(built.variables[name].kind.name == "int" for name in closure.static)
        and not any(may_hold_integers(built.variables[name].kind) for name in closure.traced)
        and is_always_traceable(evidence, [code, *closure.definitions], traced)
    )


def _lifted(jit: ast.expr, evidence: Evidence, built: JitFacts, saving: EstimatedSaving) -> Proposal:
    program, dataflow, source = evidence.program, evidence.dataflow, evidence.program.source
    statement = program.statement_of(jit)
    decorated = statement if isinstance(statement, ast.FunctionDef) and jit in statement.decorator_list else None
    if decorated and decorated.decorator_list[0] is not jit:
        raise Declined("another decorator wraps the jit")
    code: ast.expr | ast.stmt = decorated or getattr(jit, "args", [])[0]
    closure = _closure(code, evidence, built)
    if effect := side_effect(dataflow, [code, *closure.definitions]):
        raise Declined(effect)
    compared = _compared(dataflow, code, closure)
    is_proved = _is_proved(evidence, code, closure, built) and not compared
    patch = Patch(program, jit)
    parameters = closure.static + closure.traced
    static = [*range(len(closure.static)), *(len(parameters) + index for index in _static_positions(jit))]
    inner = decorated.name if decorated else last_name(getattr(statement, "targets", [code])[0]) or "function"
    name = patch.fresh(f"compiled_{inner}")
    body = [source.block([definition]) for definition in closure.definitions]
    if decorated:
        lines = source.block([decorated]).split("\n")
        first = next(index for index, line in enumerate(lines) if line.startswith("@"))
        body.append("\n".join(lines[:first] + lines[first + 1 + (jit.end_lineno or 0) - jit.lineno :]))
    callee = inner if decorated else f"({source.code(code)})" if isinstance(code, ast.Lambda) else source.code(code)
    rest, named = patch.fresh("args"), patch.fresh("kwargs")
    comment = f"# Compiled once for the whole sweep{': ' if parameters else ''}{', '.join(parameters)}"
    comment += " is now passed in." if len(parameters) == 1 else " are now passed in." if parameters else "."
    decorator = as_decorator(
        patch, jit_and_options(patch, is_proved, compared, [f"static_argnums={static}"] if static else [])
    )
    header = f"{comment}\n{decorator}\ndef {name}({', '.join([*parameters, f'*{rest}', f'**{named}'])}):"
    lifted = patch.function(header, "\n\n".join([*body, f"return {callee}(*{rest}, **{named})"]))
    patch.insert_before(program.top_statement_of(jit), lifted)
    bound = name
    if parameters or not is_proved:
        binder = f"{patch.module('functools')}.partial" if is_proved else patch.runtime("with_values")
        bound = f"{binder}({', '.join([name, *parameters])})"
    if decorated:
        patch.replace_statement(decorated, f"{inner} = {bound}")
    else:
        patch.replace(jit, bound)
    _remove_unused(patch, evidence, closure.definitions, code)
    return Proposal.of(patch, code, f"{inner} is compiled once, and not for each value of the sweep", comment, saving)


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
    """Remove the local definitions that only the jitted function used, since they have moved with it."""
    program, dataflow = evidence.program, evidence.dataflow
    gone, statement = set(ast.walk(code)), program.statement_of(code)
    for definition in reversed(definitions):
        bound = dataflow.written_by([definition])
        uses = [use for variable in bound for use in dataflow.uses[variable]]
        if bound <= dataflow.written_by([statement]):  # from there on, the name means the jitted function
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
    guards_backend=True,
    variants=("trace",),
)
