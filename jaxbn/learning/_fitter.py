"""Fitting the families of a complete table, each by the local model that suits it best."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from jaxbn.continuous import LocalModel
from jaxbn.continuous.internal import (
    MOST_PARENT_STATES,
    PRIOR_STRENGTHS,
    Chooser,
    Columns,
    GaussianModel,
    LogisticModel,
    NumericScore,
    bic,
    rivals,
)
from jaxbn.core import Dag, Dataset, Domain, Network
from jaxbn.core.internal import Categorical, Conditional, Floats
from jaxbn.learning._imagined import Imagined
from jaxbn.scores import Auto, Score
from jaxbn.scores.internal import DecomposableScore, family_counts

Family = tuple[str, tuple[str, ...]]
_Plain = dict[Family, Conditional | None]

_NEARLY_EXACT = 1e-12
"""The share of a variable's variance that one more of the fit's priors expects its parents to
leave.
"""


class Fitter:
    """Fits families, and keeps them.

    Args:
        table: A complete table.
        score: The score whose priors are used, or None for maximum likelihood.
        observed: The table before it was completed, if it was. Filled cells were not observed, so a
            family's posterior is widened to the number of cases in which all of it was.
        chooser: One for that table, to be shared with the fitters of its other completions.
    """

    def __init__(
        self,
        table: Dataset,
        score: Score | None,
        observed: Dataset | None = None,
        chooser: Chooser | None = None,
    ) -> None:
        self._table, self._score, self._observed = table, score, observed
        self._rivals, self._chooser = (
            rivals(table),
            chooser or chooser_for(observed or table, score),
        )
        self._models: dict[type[LocalModel], LocalModel] = {}
        self._kept: dict[Family, Conditional] = {}

    def network(self, dag: Dag, name: str = "") -> Network:
        """The structure, fitted."""
        domain = self._table.domain
        wanted = [(v, tuple(sorted(dag.parents(v), key=domain.index))) for v in domain]
        return Network.from_families(domain, self.families(wanted), name=name)

    def families(self, wanted: Sequence[Family]) -> dict[str, Conditional]:
        """Some families of one structure, by their children."""
        new = [each for each in wanted if each not in self._kept]
        chosen: dict[Family, Conditional | None] = {}
        for fitter, plain in self._with_imagined_cases(new):
            chosen |= plain
            chosen |= {} if self._chooser is None else self._chooser.choose(fitter._table, plain)
        for (child, parents), family in chosen.items():
            family = family or Fitter(self._table, None).families([(child, parents)])[child]
            share = 1 if self._observed is None else self._share_seen(child, parents)
            self._kept[child, parents] = family if share == 1 else family.widened(share)
        return {child: self._kept[child, parents] for child, parents in wanted}

    def _plain_families(self, wanted: Sequence[Family]) -> _Plain:
        tables = self._tables([each for each in wanted if not self._is_too_large(*each)])
        return {key: self._plain(*key, tables.get(key[0])) for key in wanted}

    def _with_imagined_cases(self, wanted: Sequence[Family]) -> Iterator[tuple["Fitter", _Plain]]:
        """The plain families, in groups that take equally many cases from a mixed prior network."""
        alone = self._plain_families(wanted)
        prior = self._score.prior if isinstance(self._score, Auto) else None
        if prior is None or prior.is_tabular or prior.is_gaussian or not wanted:
            yield self, alone
            return
        believed = [key for key in wanted if key[0] in prior.domain and alone[key] is not None]
        imagined, fitters, fits = Imagined(prior, self._table), {0.0: self}, {0.0: alone}
        for ess in PRIOR_STRENGTHS:
            fitters[ess] = Fitter(imagined.joined(ess), self._score, chooser=self._chooser)
            fits[ess] = fitters[ess]._plain_families(believed)
        taken = {
            key: imagined.likeliest(key[0], {n: x for n in fits if (x := fits[n][key]) is not None})
            for key in believed
        }
        for ess, fitter in fitters.items():
            yield fitter, {key: fits[ess][key] for key in wanted if taken.get(key, 0) == ess}

    def _is_too_large(self, child: str, parents: tuple[str, ...]) -> bool:
        """Whether only a flexible family can have so many states of its parents."""
        domain = self._table.domain
        if self._chooser is None or LogisticModel.accepts(self._table, child, parents):
            return False
        sizes = [len(domain.states(name)) for name in parents if name not in domain.numeric]
        return math.prod(sizes) > MOST_PARENT_STATES

    def _plain(
        self, child: str, parents: tuple[str, ...], table: Conditional | None
    ) -> Conditional | None:
        """The best of the families that are not flexible."""
        if self._is_too_large(child, parents):
            return None
        models = (GaussianModel, LogisticModel, *self._rivals.get(child, ()))
        suited = (m for m in models if m.accepts(self._table, child, parents))
        each = [*filter(None, [table]), *(self._fitted(m, child, parents) for m in suited)]
        return max(each, key=functools.partial(bic, self._table, child)) if each[1:] else each[0]

    def _share_seen(self, child: str, parents: tuple[str, ...]) -> float:
        assert self._observed is not None
        counted = float(self._table.weights @ ~self._table.was_set(child)) / self._table.n_cases
        return min(1.0, self._observed.share_seen((*parents, child)) / max(counted, 1e-12))

    def _tables(self, wanted: Sequence[Family]) -> dict[str, Conditional]:
        """Those of the families that are all discrete, which are counted together."""
        domain, score = self._table.domain.discrete, cast(DecomposableScore | None, self._score)
        wanted = [(v, parents) for v, parents in wanted if all(n in domain for n in (v, *parents))]
        if not wanted:
            return {}
        dag = Dag(domain, [(parent, child) for child, parents in wanted for parent in parents])
        counts = family_counts(dag, self._table.align(domain))
        if score is not None and self._table.domain.numeric:
            score = score.for_discrete_columns()
        return posterior_tables(domain, dag, {child: counts[child] for child, _ in wanted}, score)

    def _fitted(self, model: type[LocalModel], child: str, parents: tuple[str, ...]) -> Conditional:
        if model not in self._models:
            self._models[model] = model(*self._basis)
        family = self._models[model].fit(child, parents)
        cases = self._table.weights @ ~self._table.was_set(child)
        return family if family.n_cases else dataclasses.replace(family, cases=cases)

    @functools.cached_property
    def _basis(self) -> tuple[Columns, NumericScore]:
        numeric = NumericScore(criterion="loglik")
        if self._score is not None:
            numeric = (
                self._score.numeric_score(self._table.domain)
                if self._score.shares_counts
                else NumericScore()
            )
            if numeric.prior is None and not numeric.unit_variances:
                # A prior that nobody chose must not blur a relation that is nearly exact.
                levels = (*numeric.noise_levels, _NEARLY_EXACT)
                numeric = dataclasses.replace(
                    numeric, criterion=None, averaged=True, noise_levels=levels
                )
        return Columns(self._table), numeric


def chooser_for(table: Dataset, score: Score | None, device: str | None = None) -> Chooser | None:
    """What chooses flexible families on this table, if the score allows them."""
    if score is None or not (table.domain.numeric and score.shares_counts):
        return None
    return Chooser(table, device) if score.numeric_score(table.domain).flexible else None


def posterior_tables(
    domain: Domain, dag: Dag, counts: Mapping[str, Floats], score: DecomposableScore | None
) -> dict[str, Conditional]:
    """The posterior means under the score's prior (1995 paper, Eq. 27), or else the proportions."""
    counts = counts if score is None else score.posteriors(domain, dag, counts)
    return {v: Categorical.from_counts(dag.parents(v), each) for v, each in counts.items()}
