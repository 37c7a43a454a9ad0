"""Whether an edit changes what the script's own timers report. Verification cannot tell: clocks are no results."""

import ast
from collections import Counter, defaultdict

from ...rewriters.analysis.dataflow import dataflow_of
from ...rewriters.analysis.program import Program, is_call_of, walk
from ...rewriters.analysis.scopes import Variable

_CLOCKS = ("time.", "timeit.", "datetime.", "tensorcircuit.utils.benchmark")
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Attribute)

Place = tuple[str, str]  # a function's name, and some code in it


class _Timers:
    def __init__(self, program: Program) -> None:
        self.program, self.dataflow = program, dataflow_of(program)
        self.holders: set[Variable] = set()  # of readings, and of what is computed from them
        assignments = [x for x in walk(program.tree, ast.stmt) if isinstance(x, ast.Assign | ast.AugAssign)]
        while found := {variable for x in assignments for variable in self._filled_by(x)} - self.holders:
            self.holders |= found
        self.uses = [self._formula(node) for node in walk(program.tree, ast.expr) if self._is_time(node)]

    def _is_time(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name) and self.dataflow.variable_of(node) in self.holders:
            return True
        return isinstance(node, ast.Call) and self.program.qualified(node.func).startswith(_CLOCKS)

    def _filled_by(self, assignment: ast.Assign | ast.AugAssign) -> list[Variable]:
        timed = (node for node in ast.walk(assignment.value) if self._is_time(node))
        if not any(self._formula(node) is assignment.value for node in timed):
            return []
        targets = assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]
        return [self.dataflow.resolve(x.id, x) for x in targets if isinstance(x, ast.Name)]

    def _formula(self, node: ast.AST) -> ast.AST:
        while isinstance(self.program.parents[node], _ARITHMETIC):
            node = self.program.parents[node]
        return node

    def _place(self, node: ast.AST) -> Place:
        return getattr(self.program.function_of(node), "name", ""), ast.unparse(node)

    @property
    def formulas(self) -> Counter[Place]:
        return Counter(map(self._place, self.uses))

    @property
    def readings_before(self) -> dict[Place, int]:
        """For each simple statement that stands once in its function, count the clock readings above it."""
        calls = (call for call in walk(self.program.tree, ast.Call) if self._is_time(call))
        reading = Counter(map(self.program.statement_of, calls))
        counts: Counter[str] = Counter()
        found: dict[Place, list[int]] = defaultdict(list)
        for statement in (x for x in walk(self.program.tree, ast.stmt) if not hasattr(x, "body")):
            place = self._place(statement)
            found[place].append(counts[place[0]])
            counts[place[0]] += reading[statement]
        return {place: before[0] for place, before in found.items() if len(before) == 1}

    @property
    def waits(self) -> bool:
        calls = walk(self.program.tree, ast.Call)
        return any(is_call_of(call, "block_until_ready") for call in calls)


def timer_change(parent: Program, candidate: Program) -> str:
    before, after = _Timers(parent), _Timers(candidate)
    for _, formula in (after.formulas - before.formulas) + (before.formulas - after.formulas):
        return f"it changes a timer: {formula}"
    theirs = after.readings_before
    for place, count in before.readings_before.items():
        if theirs.get(place, count) != count:
            return f"it moves this past a timer: {place[1]}"
    has_lost_wait = before.uses and before.waits and not after.waits
    return "it changes a timer: nothing waits for the result" if has_lost_wait else ""
