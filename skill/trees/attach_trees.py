"""Fills a candidate's file of trees: captures its networks, and searches those that have no tree yet."""

import dataclasses
import time
from collections import Counter

from ...contraction.costs import cost_of
from ...contraction.network import Network, Tree
from ...contraction.process_pool import Spread, locally
from ...contraction.search import Row, default_row, search
from ...probes.errors import ScriptError
from ...probes.project.candidate import Candidate
from ...probes.running.runner import Runner
from ...rewriters.rules.contraction import _tree_file
from . import benchmark_trees
from .capture_networks import Captured, capture

# Of the time left, at most, for all of a candidate's networks.
SEARCH_FRACTION = 0.2
# Predicted over all calls. Below the one, the greedy tree serves; from the other on, the finalists are measured.
SEARCHED_FROM_SECONDS = 0.2
MEASURED_FROM_SECONDS = 10.0
# Starting the workers takes most of this.
SHORTEST_SEARCH_SECONDS = 1.0
# A second tree may have this many times the work of the first.
SECOND_TREE_WORK = 2
# Of the indices that the most tensors hold, so many are tried as one more slice.
TRIED_INDICES = 20


def _trees_in(candidate: Candidate) -> dict[Network, Tree] | None:
    path = candidate.script.with_name(_tree_file.name_for(candidate.script))
    return _tree_file.read(path, candidate.files[path.name]) if path.name in candidate.files else None


def _with(candidate: Candidate, trees: dict[Network, Tree], max_memory: int | None = None) -> Candidate:
    file = {_tree_file.name_for(candidate.script): _tree_file.dumps(trees, max_memory)}
    return dataclasses.replace(candidate, files=candidate.files | file)


def _sliced_further(network: Network, tree: Tree) -> Tree:
    holders = Counter(x for term in network.inputs for x in term if x not in (*network.output, *tree.sliced))
    options = [Tree(tree.steps, (*tree.sliced, index)) for index, _ in holders.most_common(TRIED_INDICES)]
    return min(options, key=lambda option: cost_of(network, option).work, default=tree)


def _key(runner: Runner, candidate: Candidate) -> tuple[bytes | str, ...]:
    return candidate.source, *candidate.modules.values(), *runner.args


class TreeAttacher:
    """`reuse` is the number of calls that the user expects, over the number that the script makes."""

    def __init__(self, max_memory: int | None, reuse: float) -> None:
        self.max_memory, self.reuse = max_memory, reuse
        self.searched: dict[Network, list[Row]] = {}  # the chosen row first
        self.needed: dict[tuple[bytes | str, ...], dict[Network, Tree]] = {}  # by source and arguments

    def attach(self, runner: Runner, candidate: Candidate, seconds: float) -> Candidate:
        """Fill in a candidate's trees, after a capture of at most `seconds`. Trees that it has brought stay."""
        trees = _trees_in(candidate)
        if trees is None:
            return candidate
        if (key := _key(runner, candidate)) not in self.needed:
            self.needed[key] = self._trees_for(runner, self._captured(runner, candidate, seconds), trees)
        brought = {network: tree for network, tree in trees.items() if network not in self.searched}
        return _with(candidate, brought | self.needed[key], self.max_memory)

    def _captured(self, runner: Runner, candidate: Candidate, seconds: float) -> list[Captured]:
        try:
            networks = capture(runner, _with(candidate, {}), seconds).networks
        except ScriptError:  # the candidate's first trial will say why
            return []
        return [dataclasses.replace(x, calls=max(1, round(x.calls * self.reuse))) for x in networks]

    def _trees_for(self, runner: Runner, networks: list[Captured], known: dict[Network, Tree]) -> dict[Network, Tree]:
        known = known | {network: rows[0].tree for network, rows in self.searched.items()}
        missing = [x for x in networks if x.network not in known or not self._fits(x, known[x.network])]
        greedy = {x.network: default_row(x.network, self._limit(x), x.gradient) for x in missing}
        predicted = {x.network: greedy[x.network].cost.seconds * x.calls for x in missing}
        expensive = [x for x in missing if predicted[x.network] > SEARCHED_FROM_SECONDS or not greedy[x.network].fits]
        self.searched |= {network: [row] for network, row in greedy.items()}
        deadline = time.monotonic() + SEARCH_FRACTION * runner.budget.remaining
        # The cheapest first, since a search ends early where more cannot pay, and leaves its time to the others.
        for at, captured in enumerate(sorted(expensive, key=lambda x: predicted[x.network])):
            seconds = (deadline - time.monotonic()) / (len(expensive) - at)
            if seconds >= SHORTEST_SEARCH_SECONDS or not greedy[captured.network].fits:
                self.searched[captured.network] = self._rows(runner, captured, max(seconds, SHORTEST_SEARCH_SECONDS))
        return {x.network: self.searched[x.network][0].tree if x in missing else known[x.network] for x in networks}

    def _limit(self, captured: Captured) -> int | None:
        return captured.max_elements(self.max_memory) if self.max_memory else None

    def _fits(self, captured: Captured, tree: Tree) -> bool:
        return cost_of(captured.network, tree).fits(self._limit(captured), captured.gradient)

    def _rows(self, runner: Runner, captured: Captured, seconds: float) -> list[Row]:
        spread: Spread = runner.cluster.spread if runner.cluster else locally
        started, limit, calls = time.monotonic(), self._limit(captured), captured.calls
        rows = search(
            captured.network,
            2 / 3 * seconds,
            max_elements=limit,
            gradient=captured.gradient,
            calls=calls,
            spread=spread,
        )
        if (predicted := rows[0].cost.seconds * calls) >= MEASURED_FROM_SECONDS:
            left = min(predicted, seconds - (time.monotonic() - started))
            best = benchmark_trees.rank(captured, rows, left, calls, self.max_memory)[0].row
            rows.sort(key=lambda row: row is not best)
        return rows

    def with_other_trees(self, runner: Runner, candidate: Candidate) -> Candidate | None:
        """Return the candidate with other slices and, where the search found a good one, another tree."""
        trees = _trees_in(candidate) and self.needed[_key(runner, candidate)]
        return _with(candidate, {network: self._other(network, x) for network, x in trees.items()}) if trees else None

    def _other(self, network: Network, tree: Tree) -> Tree:
        costliest = SECOND_TREE_WORK * cost_of(network, tree).work
        rows = (x for x in self.searched.get(network, []) if x.fits and x.cost.work <= costliest)
        other = next((row.tree for row in rows if row.tree.steps != tree.steps), tree)
        return _sliced_further(network, other) if set(other.sliced) == set(tree.sliced) else other
