"""Learning from a table whose rows are spread over the processes of a `jax.distributed` job.

Counts add, so no process needs another's rows. The processes first agree on the variables and their
states. Process 0 then runs the search, and for each batch of families every process counts its own
rows and the counts are summed. At the end the result is sent to all, and the counts of the best
structures are summed too, so that any process can fit them.
"""

from __future__ import annotations

import functools
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import Dag, Dataset, Domain, InputError, Network, Pdag, TooLargeError
from jaxbn.core.internal import Floats, PathLike, listed, on_device, table_shape
from jaxbn.io.internal import TableLike, natural_key
from jaxbn.learning._changes import ArcChanges
from jaxbn.learning._fitter import posterior_tables
from jaxbn.learning._options import Recipe
from jaxbn.learning._result import LearnResult
from jaxbn.scores import ScoreCache
from jaxbn.scores.internal import checked_table, family_counts, sources_on
from jaxbn.search import ScoredDag, SearchResult, TracePoint


@on_device("device")
def learn_distributed(data: TableLike | Sequence[PathLike], **options: Any) -> LearnResult:
    """`learn` from the rows of every process, each of which reads only its own.

    Call `jax.distributed.initialize` first, and then this in every process, with the same options.
    Process 0 searches, and the others count their rows for it. All get the same result, whose
    `network` is fitted to everyone's rows, and whose `data` is this process's own part. An error in
    one process is raised in all. Without `jax.distributed`, there is one process.

    Args:
        data: This process's part: a table, or a list of files. A variable's states are those that
            any process sees. Rows must be complete, and bins must be given by their edges.
        **options: Those of `learn`, except `ess="auto"` and the ones for incomplete tables.

    Example:
        >>> learn_distributed({"a": [0, 0, 1, 1] * 5, "b": [0, 0, 1, 1] * 5}).pdag.edges
        (('a', 'b'),)
    """
    peers = kernels.Peers(kernels.choose_device(options.get("device"), cells=math.inf))
    recipe = peers.all_succeed(lambda: _recipe(options))
    parts = peers.all_succeed(lambda: [_read(recipe, each) for each in _sources(data)])
    started = time.perf_counter()
    described = peers.gather([(part.domain.to_dict(), part.domain.bins) for part in parts])
    domain = _common_domain(
        [Domain(states, bins=bins) for own in described for states, bins in own]
    )

    def joined() -> tuple[Dataset, kernels.Cases]:
        aligned = [part.align(domain) for part in parts]
        table = checked_table(recipe.score, Dataset.concat(aligned) if parts[1:] else aligned[0])
        return table, kernels.Cases.of(table.select(sorted(domain)))

    table, cases = peers.all_succeed(joined)
    facts = peers.gather([cases.totals[0], cases.whole, _experiments(table)])
    totals, whole, experiments = zip(*facts, strict=True)
    cases = cases._replace(totals=[sum(totals)], whole=all(whole))
    rows = peers.all_succeed(lambda: kernels.place_rows(cases, recipe.engine, peers))

    def pooled(dag: Dag, table: Dataset) -> dict[str, Floats]:
        counts = _all_counts(dag, table, peers)
        if isinstance(counts, TooLargeError):
            raise counts
        return counts

    recipe = replace(recipe, score=recipe.score.for_table(table, pooled))

    def lead() -> dict[str, Any]:
        try:
            is_observed = all(own is None for own in experiments)
            seen = table if is_observed else _one_row_for_each(experiments, table.domain)
            [source] = sources_on(rows, seen, [recipe.score], recipe.engine)
            cache = ScoreCache(source, recipe.score, max_parents=recipe.constraints.max_parents)
            return _to_json(recipe.from_now(started).run(cache))
        finally:
            kernels.dismiss(peers)

    own = peers.all_succeed(lead if peers.rank == 0 else lambda: kernels.serve(rows))
    with kernels.uninterrupted(replay=False):
        found = _from_json(peers.gather(own)[0], table.variables)
        counts = {each.dag: _all_counts(each.dag, table, peers) for each in found.top}
    return _DistributedResult.of(
        found,
        data=table,
        score_kind=recipe.score.kind,
        device=rows.describe(),
        recipe=recipe,
        _counts=counts,
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class _DistributedResult(LearnResult):
    """Holds everyone's counts, so that any one process can fit the networks without the others."""

    _counts: Mapping[Dag, dict[str, Floats] | TooLargeError]

    def changes(self, before: Dag | Network | PathLike | None = None) -> ArcChanges:
        raise InputError(
            "changes needs the whole table, and this process holds a part; "
            "compare gives the differences between two structures"
        )

    @on_device("self.recipe.device")
    def fitted(self, dag: Dag) -> Network:
        counts, domain = self._counts[dag], self.data.domain
        if isinstance(counts, TooLargeError):
            raise counts
        return Network.from_families(domain, posterior_tables(domain, dag, counts, self.score))


def _recipe(options: dict[str, Any]) -> Recipe:
    recipe = Recipe.of(**options)
    if (
        recipe.missing.hidden
        or recipe.missing.incomplete != "em"
        or recipe.missing.em_starts
        or recipe.missing.em_draws
    ):
        raise InputError("learn_distributed needs complete rows, with no hidden variables")
    if recipe.table_options.get("weight_kind") == "survey":
        raise InputError("learn_distributed takes counts: survey weights are scaled as one table")
    if recipe.score.ess == "auto":
        raise InputError('learn_distributed needs a number for ess, not "auto"')
    recipe.score.check_formula("learn_distributed")
    recipe.refuse_ensemble("learn_distributed")
    recipe.refuse_time("learn_distributed")
    return replace(recipe, score=recipe.score.needing("categories"))


def _read(recipe: Recipe, source: TableLike) -> Dataset:
    part = recipe.source.read(source)
    part.domain.require_discrete("learn_distributed")
    return part


def _sources(data: Any) -> list[Any]:
    if isinstance(data, list | tuple) and all(isinstance(x, str | os.PathLike) for x in data):
        if not data:
            raise InputError("every process needs at least one file")
        return list(data)
    return [data]


def _common_domain(domains: Sequence[Domain]) -> Domain:
    """Every state of any part. Where all parts sort a variable's states, so does the whole."""
    first = domains[0]
    for other in domains[1:]:
        if odd := sorted(set(first) ^ set(other)):
            raise InputError(
                f"the parts must have the same columns, but only some have {listed(odd)}"
            )
        ours, theirs = first.bins, other.bins
        if odd := [name for name in first if ours.get(name) != theirs.get(name)]:
            raise InputError(
                f"the parts cut {listed(odd)} into different bins; give the edges, not a count"
            )
    states = {}
    for name in first:
        own = [list(domain.states(name)) for domain in domains]
        union = list(dict.fromkeys(state for each in own for state in each))
        are_sorted = all(each == sorted(each, key=natural_key) for each in own)
        states[name] = sorted(union, key=natural_key) if are_sorted else union
    return Domain(states, bins=first.bins)


def _experiments(table: Dataset) -> list[list[bool]] | None:
    """Each combination of variables that was set in some case, or None if the table marks none."""
    if table.intervened is None:
        return None
    return list(np.unique(table.intervened[table.weights > 0], axis=0).tolist())


def _one_row_for_each(experiments: Sequence[list[list[bool]] | None], domain: Domain) -> Dataset:
    """Stands for everyone's table where only its interventions matter, as for directions."""
    intervened = np.array([row for own in experiments for row in own or ()], bool)
    intervened = intervened.reshape(-1, len(domain))
    return Dataset(domain, np.zeros(intervened.shape, np.int8), intervened=intervened)


def _all_counts(
    dag: Dag, table: Dataset, peers: kernels.Peers
) -> dict[str, Floats] | TooLargeError:
    try:
        for child in dag.variables:
            table_shape(table.domain, child, dag.parents(child))
    except TooLargeError as error:
        return error  # kept for `network`, so that the search is not lost
    own = peers.all_succeed(functools.partial(family_counts, dag, table))
    summed = kernels.fetch(peers.sum(np.concatenate([each.ravel() for each in own.values()])))
    pieces = np.split(summed, np.cumsum([each.size for each in own.values()])[:-1])
    return {child: x.reshape(own[child].shape) for child, x in zip(own, pieces, strict=True)}


def _to_json(found: SearchResult) -> dict[str, Any]:
    return {
        "top": [(each.dag.arcs, each.log_score, each.probability) for each in found.top],
        "trace": [(step, seconds, float(score)) for step, seconds, score in found.trace],
        "stop_reason": found.stop_reason,
        "seconds": found.seconds,
        "flags": {"approximate": found.approximate, "sampled_prior": found.sampled_prior},
        "pdag": None if (x := found.known_pdag) is None else (x.arcs, x.edges, x.by_curves),
    }


def _from_json(fields: dict[str, Any], variables: Sequence[str]) -> SearchResult:
    return SearchResult(
        top=tuple(ScoredDag(Dag(variables, arcs), *scores) for arcs, *scores in fields["top"]),
        trace=tuple(TracePoint(*point) for point in fields["trace"]),
        stop_reason=fields["stop_reason"],
        seconds=fields["seconds"],
        **fields["flags"],
        known_pdag=None if fields["pdag"] is None else Pdag(variables, *fields["pdag"]),
    )
