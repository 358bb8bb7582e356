"""What the engines that sample share: they measure their error, and draw until it is small.

A row is answered in several independent batches, and the jackknife over those gives the error. That
holds however the draws within a batch depend on each other. An attempt that is too rough is
replaced by a larger one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbn.core import Dataset, Network, TooLargeError
from jaxbn.core.internal import Floats, Ints, check_deadline
from jaxbn.inference._engines._blocks import Block, BlockEngine, relevant_cells, set_cells
from jaxbn.inference._engines._engine import Found, Marginals, Names, Settings, mixed
from jaxbn.inference._evidence import Evidence, Observed
from jaxbn.inference._mixture import reweighted


class _Aim(NamedTuple):
    """An error is a share of a number's standard deviation, or twice that of a probability."""

    batches: int
    error: float
    worst_error: float  # that is accepted once the draws are at their limit


_OF_A_QUESTION, _OF_A_ROW = _Aim(25, 0.02, 0.05), _Aim(10, 0.1, 0.2)
_FEWEST_DRAWS, _FIRST_CELLS = 12_500, 2_500_000
"""A question's first attempt draws about so many cells, so a large network starts with fewer."""
_VERY_ROUGH = 0.15
"""Such an error suggests an outlier. Exploring the tails wastes draws where there is none."""
_MOST_DRAWS, _MOST_DRAWS_FOR_A_ROW = 2**22, 2**18
_MOST_CELLS_DRAWN, _MOST_CELLS_KEPT = 2**27, 2**25


WAYS_ON = (
    "check the values or leave some out, or set draws (--draws) to take whatever that many give"
)


class _Estimate(NamedTuple):
    """[rows] answers, with [rows, variables] their worth in independent draws and their errors."""

    found: Marginals
    effective_draws: Floats
    errors: Floats


class Sampler(BlockEngine):
    """An engine whose blocks are estimates, of `how.draws` draws for each row."""

    def joints(
        self, network: Network, evidence: Evidence, sets: Sequence[Names], how: Settings
    ) -> Iterator[Found]:
        asked = [name for names in sets for name in names]
        relevant = relevant_cells(network.dag, evidence.observed, asked)
        n_unknown = max(1, (relevant & evidence.observed.data.is_missing).sum())
        draws = how.draws
        if how.is_open:
            draws = min(draws, max(_FEWEST_DRAWS, _FIRST_CELLS // n_unknown))
        most = min(_MOST_DRAWS, _MOST_CELLS_DRAWN // n_unknown)
        return self._precisely(network, evidence, evidence.observed, sets, how, draws, most)

    def _precisely(
        self,
        network: Network,
        evidence: Evidence,
        observed: Observed,
        sets: Sequence[Names],
        how: Settings,
        draws: int,
        most: int,
    ) -> Iterator[Found]:
        """The answers from so many draws, or from up to `most` if those are too few."""
        asked, aim, explores = [v for names in sets for v in names], _OF_A_QUESTION, False
        limit = min(most, _MOST_CELLS_KEPT // max(1, len({*asked} & {*network.domain.numeric})))
        rough: list[int] = []
        while True:
            batches, parts = _Batches(network, asked, 1, draws, aim), []
            for rows, block in self.blocks(
                network, batches.of(observed), asked, batches.under(how, explores=explores)
            ):
                batches.add(rows, block)
                parts.append(self.found(block.pooled(), evidence, sets))
            if not parts:
                return
            how.approximate, estimate = True, batches.estimate()
            # The errors are estimates too, so the largest of many overstates by about this factor.
            errors = estimate.errors[0] / (1 + math.sqrt(math.log(len(asked)) / aim.batches))
            if not how.is_open or (error := errors.max()) <= aim.error:
                break
            if 2 * draws > limit:
                if error > aim.worst_error and estimate.found.logs[0] > -np.inf:
                    raise _refusal("the evidence is", draws, estimate)
                break
            explores |= error > _VERY_ROUGH
            draws = min(limit, int(draws * np.clip(1.5 * (error / aim.error) ** 2, 2, 16)))
            # A surprise is often felt only nearby, and then the other answers can stay.
            if not explores and 4 * (errors > aim.error).sum() < len(sets):
                rough = np.flatnonzero(errors > aim.error).tolist()
                break
        shares, total = reweighted(np.array([each.log_evidence for each in parts]))
        joints = [mixed(shares, [each.joints[i] for each in parts]) for i in range(len(sets))]
        ends = np.cumsum([*map(len, sets)])[:-1]
        worth = [each.min() for each in np.split(estimate.effective_draws[0], ends)]
        if rough:
            near = _bearing_on([asked[i] for i in rough], network, observed)
            again = self._precisely(
                network, evidence, near, [sets[i] for i in rough], how, draws, most
            )
            for found in again:
                for i, joint, each in zip(rough, found.joints, found.effective_draws, strict=True):
                    joints[i], worth[i] = joint, each
        yield Found(joints, float(total) - math.log(batches.n), worth)

    def marginals(
        self, network: Network, observed: Observed, asked: range, how: Settings
    ) -> Iterator[tuple[Ints, Marginals]]:
        return ((rows, found) for rows, found, _ in self._settled(network, observed, asked, how))

    def for_quantiles(
        self, network: Network, observed: Observed, name: str, how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        at = network.domain.index(name)
        for rows, _, draws in self._settled(network, observed, range(at, at + 1), how):
            # A quantile needs more draws than a mean.
            enough = how.with_draws(draws * (1 + how.is_open), explores=draws > how.draws)
            for these, block in self.blocks(network, observed.take(rows), [name], enough):
                yield rows[these], block

    def _settled(
        self, network: Network, observed: Observed, asked: range, how: Settings
    ) -> Iterator[tuple[Ints, Marginals, int]]:
        """Some rows, their answers, and how many draws those took."""
        names, jacobian = network.variables[asked.start : asked.stop], observed.data.log_jacobian()
        at_once = max(1, 2**20 // (_OF_A_ROW.batches * len(network.domain)))
        for start in range(0, len(jacobian), at_once):
            rows, draws = np.arange(start, min(start + at_once, len(jacobian))), how.draws
            while len(rows):
                batches = _Batches(network, names, len(rows), draws, _OF_A_ROW)
                repeated = batches.of(observed.take(rows))
                for these, block in self.blocks(
                    network, repeated, names, batches.under(how, explores=draws > how.draws)
                ):
                    how.approximate = True
                    batches.add(these, block)
                estimate, is_last = batches.estimate(), 4 * draws > _MOST_DRAWS_FOR_A_ROW
                (summaries, logs, worth), errors = estimate.found, estimate.errors.max(axis=1)
                is_done = (errors <= _OF_A_ROW.error) | is_last | (not how.is_open)
                is_hopeless = (errors > _OF_A_ROW.worst_error) & (logs > -np.inf)
                is_hopeless &= is_last and how.is_open
                if is_hopeless.any() and not how.leaves_hopeless:
                    subject = f"the cells of {is_hopeless.sum():,} of the rows are"
                    raise _refusal(subject, draws, estimate)
                worth = np.where(is_hopeless, 0, worth)
                if (done := is_done & batches.is_answered).any():
                    logs = logs + jacobian[rows]
                    yield (
                        rows[done],
                        Marginals(summaries[done], logs[done], worth[done]),
                        draws,
                    )
                rows, draws = rows[~is_done & batches.is_answered], 4 * draws


def _bearing_on(names: Sequence[str], network: Network, observed: Observed) -> Observed:
    """One row, in which each known cell that says nothing about these unknowns counts as set."""
    dag, data, is_set = network.dag, observed.data, set_cells(observed.data)[0]
    is_known = dict(zip(data.domain, ~data.is_missing[0], strict=True))
    is_counted = relevant_cells(dag, observed, names)[0] & ~is_set
    families = {v: (v, *dag.parents(v)) for v in itertools.compress(data.domain, is_counted)}
    stack, reached = [*names], set[str]()
    while stack:
        name = stack.pop()
        for child in (v for v in (name, *dag.children(name)) if v in families and v not in reached):
            reached.add(child)
            stack += [each for each in families[child] if not is_known[each]]
    is_set = is_set | [is_known[name] and name not in reached for name in data.domain]
    return replace(observed, data=Dataset(data.domain, data.cells, intervened=is_set[None]))


def _refusal(subject: str, draws: int, estimate: _Estimate) -> TooLargeError:
    return TooLargeError(
        f"{subject} too unlikely for sampling, and there is no exact answer: {draws:,} draws were "
        f"worth only {estimate.effective_draws.min():,.0f} independent ones; {WAYS_ON}"
    )


class _Batches:
    """One attempt's answers, with an axis for the rows and one for their batches."""

    def __init__(
        self, network: Network, names: Sequence[str], n_rows: int, draws: int, aim: _Aim
    ) -> None:
        self._domain, self._names, self.n = network.domain, names, min(aim.batches, draws)
        self._draws, domain = -(-draws // self.n), network.domain
        widths = [2 if v in domain.numeric else len(domain.states(v)) for v in names]
        self._starts = np.cumsum([0, *widths])
        self._summaries = np.zeros((n_rows, self.n, self._starts[-1]))
        self._logs, self._squares = np.full((n_rows, self.n), -np.inf), np.zeros((n_rows, self.n))
        self.is_answered = np.zeros(n_rows, bool)

    def of(self, observed: Observed) -> Observed:
        return observed.take(np.arange(len(self._logs)).repeat(self.n))

    def under(self, how: Settings, *, explores: bool) -> Settings:
        return how.with_draws(self._draws, explores=explores)

    def add(self, rows: Ints, block: Block) -> None:
        check_deadline()
        at = np.divmod(rows, self.n)
        self._summaries[at] = block.summaries(self._domain, self._names)
        self._logs[at] = block.log_evidence
        self._squares[at] = (block.weights**2).sum(axis=1) if block.approximate else 1 / self._draws
        self.is_answered[at[0]] = True

    def estimate(self) -> _Estimate:
        n, each, starts = self.n, self._summaries, self._starts[:-1]
        shares, total = reweighted(self._logs.T)
        is_numeric = np.array([name in self._domain.numeric for name in self._names], bool)
        means, shares = starts[is_numeric], shares.T[..., None]
        pooled = each[:, 0] + (shares * (each - each[:, :1])).sum(axis=1)
        gaps = each - pooled[:, None]
        pooled[:, means + 1] += (shares * gaps[..., means] ** 2).sum(axis=1)
        pooled = np.where(total[:, None] > -np.inf, pooled, 0)
        # Leaving a batch out moves the answer by this much.
        moves = gaps * shares / np.maximum(1 - shares, 1e-12)
        noise, spread = moves.var(axis=1) * (n - 1), (pooled * (1 - pooled)).clip(0)
        noise[:, means + 1] = spread[:, means + 1] = 0
        spread[:, means] = pooled[:, means + 1]
        unevenness, by_weights = (shares**2).sum(axis=1), (shares[..., 0] ** 2 * self._squares)
        # If a few batches outweigh the rest, that they agree says little.
        least = np.where(unevenness > 4 / n, unevenness, by_weights.sum(axis=1, keepdims=True))
        least = np.where(total[:, None] > -np.inf, least, 1)
        if len(starts):
            noise, spread = (np.maximum.reduceat(x, starts, axis=1) for x in (noise, spread))
            relative = np.where(spread > 1e-15 * ~is_numeric, noise / np.maximum(spread, 1e-300), 0)
            squares = np.where(
                is_numeric, np.maximum(relative, least), np.maximum(4 * noise, least)
            )
        else:  # the answer is the evidence's probability
            relative = squares = np.maximum(shares.var(axis=1) * n**2 / max(n - 1, 1), least)
        worth = 1 / np.maximum(relative, least).clip(max=1)
        found = Marginals(pooled, total - math.log(n), worth.min(axis=1))
        return _Estimate(found, worth, np.sqrt(squares))
