"""A learned network with everything needed to judge it, and to learn it again.

A record is stored as JSON with one key for each field of `Record`, so those fields are a stored
format. `_typed_json` does the conversion.
"""

import dataclasses
import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbn._version import __version__
from jaxbn.core import Constraints, Dag, Dataset, InputError, Network, Pdag
from jaxbn.core.internal import DynamicNetwork, PathLike, progress_bar, without_notices, write_text
from jaxbn.io.internal import TableLike, check_version, read_source
from jaxbn.learning import LearnResult, arc_log_bayes_factors
from jaxbn.learning.internal import Recipe, cautions, from_plain, reading_in_0_1, recipe_to_plain
from jaxbn.scores.internal import SCORES, log_score_text, score_rows
from jaxbn.search import ScoredDag, SearchSpace, TracePoint
from jaxbn.search.internal import STOP_REASONS, Directions
from jaxbn.trust import _methods
from jaxbn.trust._bootstrap import Bootstrap, completed_scorer
from jaxbn.trust._cross_validation import CrossValidation
from jaxbn.trust._finding import Finding, counted
from jaxbn.trust._fit_check import FitCheck, check_fit
from jaxbn.trust._fixed import FixedRecipe, Structure, fixed_log_score, fixed_recipe
from jaxbn.trust._independences import IndependenceTests
from jaxbn.trust._interval_result import Interval
from jaxbn.trust._over_time import on_rows, read_cases
from jaxbn.trust._page import (
    Effect,
    Section,
    check_page_path,
    finding_section,
    given_network_section,
    network_section,
    page,
)
from jaxbn.trust._relearning import learn_to_the_end
from jaxbn.trust._resampling import group_sizes
from jaxbn.trust._sensitivity import Sensitivity
from jaxbn.trust._typed_json import added_field, decoded, encoded

_FORMAT = "jaxbn-record"
_VERSION = 2
_SLOTS = {
    Bootstrap: "bootstrap",
    FitCheck: "fit_check",
    IndependenceTests: "independence_tests",
    CrossValidation: "cross_validation",
    Sensitivity: "sensitivity",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Record:
    """A result that can be saved and loaded. It holds a hash of the table, but none of its rows.

    Attributes:
        network: The network learned from the whole table, which with time is a dynamic one.
        settings: The keywords of `learn`, including any constraints. `learn(table, **settings)`
            repeats the run, or if the structure was given, `record(table, structure=dag,
            **settings)`.
        seed, score_kind, top, trace, stop_reason, seconds, device: These are as in `LearnResult`.
        versions: The versions of jaxbn, JAX, NumPy and Python.
        data_hash: The SHA-256 hash of the table as it was read. See `matches`.
        n_cases: The number of cases in the table, or with time, of transitions.
        cautions: The warnings that were given about the result.
        log_bayes_factors: For each arc of the network, the evidence against leaving it out.
        bootstrap, sensitivity, cross_validation, intervals: Those results, if they were given.
        undirected: The links whose direction is undecided, or None in an older file. See `pdag`.
        independence_tests: That result, if it was given.
        is_fixed: Whether the structure was given, and only its parameters were learned.
        table_summary: How many rows, groups and missing cells there were, or None in an older file.
        fit_check: That result, if it was given. A table with numbers and without time gets one on
            its own rows otherwise.
        by_curves: The undecided arcs whose direction rests on a curve.
    """

    network: Network
    settings: dict[str, Any] = dataclasses.field(compare=False)  # scores have no equality
    seed: int
    score_kind: str
    top: tuple[ScoredDag, ...]
    trace: tuple[TracePoint, ...]
    stop_reason: str
    seconds: float
    device: str
    versions: dict[str, str]
    data_hash: str
    n_cases: float
    cautions: tuple[str, ...]
    log_bayes_factors: dict[tuple[str, str], float]
    bootstrap: Bootstrap | None = None
    sensitivity: Sensitivity | None = None
    cross_validation: CrossValidation | None = None
    intervals: tuple[Interval, ...] = ()
    undirected: tuple[tuple[str, str], ...] | None = added_field(None)
    independence_tests: IndependenceTests | None = added_field(None)  # noqa: RUF009
    is_fixed: bool = added_field(False)
    table_summary: _methods.TableSummary | None = added_field(None)  # noqa: RUF009
    fit_check: FitCheck | None = added_field(None)  # noqa: RUF009
    by_curves: tuple[tuple[str, str], ...] = added_field(())

    @property
    def dag(self) -> Dag:
        """The network's structure."""
        return self.network.dag

    @property
    def pdag(self) -> Pdag:
        """The structure, with an undirected edge wherever the direction is undecided.

        An older file does not say what interventions decided, unless its bootstrap shows that.
        """
        if self.undirected is not None:
            edges = set(map(frozenset, self.undirected))
        elif self.bootstrap is not None and self.bootstrap.dag == self.dag:
            edges = set(map(frozenset, self.bootstrap.undecided))
        else:
            return Directions(SearchSpace(self.dag.variables, self.knowledge)).pdag(self.dag)
        undecided = {arc for arc in self.dag.arcs if frozenset(arc) in edges}
        return Pdag(self.dag.variables, set(self.dag.arcs) - undecided, undecided, self.by_curves)

    @property
    def log_score(self) -> float:
        """The log score of the network's structure."""
        return self.top[0].log_score

    @property
    def knowledge(self) -> Constraints:
        """The constraints under which the network was learned."""
        return Recipe.of(**self.settings).constraints

    def matches(self, data: TableLike) -> bool:
        """Whether a table, read with the settings, has the same cases, in any order."""
        with without_notices():
            return data_hash(Recipe.of(**self.settings).source.read(data)) == self.data_hash

    def save(self, path: PathLike) -> None:
        """Write the record as JSON, for `load_record`."""
        stored = {"format": _FORMAT, "version": _VERSION, **encoded(self)}
        write_text(path, json.dumps(stored, separators=(",", ":"), allow_nan=False) + "\n")

    def methods(self, *, effects: Iterable[Effect] = ()) -> str:
        """A paragraph for a paper, on the rows, missing cells, bins, score, search and versions.

        Args:
            effects: Results of `jaxbn.causal`, whose methods are described too.
        """
        return self._methods([sentences for _, sentences in _sections_of(effects)])

    @progress_bar("writing the report")
    def report(
        self, path: PathLike, *, title: str | None = None, effects: Iterable[Effect] = ()
    ) -> None:
        """Write one HTML page that needs no other file, no script and no connection.

        Args:
            path: The file, whose name ends in .html.
            title: The page's heading.
            effects: Results of `jaxbn.causal`, each of which gets a section.
        """
        check_page_path(path)
        added, dag, factors = _sections_of(effects), self.dag, self.log_bayes_factors
        if self.is_fixed:
            heading, how = "A Bayesian network", "fitted to"
            first = given_network_section(dag, factors)
        else:
            heading, how = "A learned Bayesian network", "learned from"
            first = network_section(self, factors, self.knowledge, self.bootstrap)
        cases = "transitions" if isinstance(self.network, DynamicNetwork) else "cases"
        text = page(
            self.network,
            title=title or heading,
            summary=f"{counted(len(self.network.variables), 'variable')} and "
            f"{counted(len(dag.arcs), 'arc')}, {how} {self.n_cases:,.10g} {cases}.",
            cautions=self.cautions,
            sections=[first, *map(finding_section, self.all_findings())],
            effects=[fragment for fragment, _ in added],
            methods=self._methods([sentences for _, sentences in added]),
            settings=self._settings_section(),
        )
        write_text(path, text)

    def _methods(self, of_effects: list[str]) -> str:
        with without_notices():
            recipe, network = Recipe.of(**self.settings), self.network
        sentences = [
            *_methods.of_the_table(self.table_summary, self.n_cases, recipe),
            *_methods.of_the_variables(network, recipe),
        ]
        if self.is_fixed:
            recipe = FixedRecipe(**vars(recipe), structure=self.dag)
        else:
            sentences += _methods.of_the_search(recipe, self.settings, network, self.stop_reason)
        sentences += _methods.of_the_parameters(recipe, network, self.score_kind)
        sentences += dict.fromkeys(
            [*(each._methods() for each in self.all_findings()), *of_effects]
        )
        return " ".join([*sentences, _methods.of_the_software(self.seed, self.versions)])

    def _settings_section(self) -> Section:
        with without_notices():
            score = Recipe.of(**self.settings).score.for_variables(len(self.dag.variables))
        options = {k: v for k, v in self.settings.items() if k not in SCORES.all_options()}
        options.pop("score", None)
        facts = {"search": "auto", **options, "seed": self.seed}
        facts |= {name.lower(): text for name, text in score_rows(score, "given")} | {
            "log score": log_score_text(f"{self.log_score:,.4f}", self.score_kind, False),
            "stopped because": STOP_REASONS.get(self.stop_reason, self.stop_reason),
            "took": f"{self.seconds:.2f} s on {self.device}",
            "versions": ", ".join(f"{name} {each}" for name, each in self.versions.items()),
            "SHA-256 of the cases": self.data_hash,
        }
        if self.is_fixed:
            del facts["search"], facts["stopped because"], facts["took"]
        rows = [[name.replace("_", " "), _in_words(value)] for name, value in facts.items()]
        return Section("How it was learned", [], ["setting", "value"], rows)

    def all_findings(self) -> list[Finding]:
        single = (getattr(self, name) for name in _SLOTS.values())
        return [each for each in (*single, *self.intervals) if each is not None]

    def with_findings(self, *findings: object) -> "Record":
        """Internal: a copy that also holds these results."""
        whole = self
        for finding in findings:
            slot = next((name for kind, name in _SLOTS.items() if isinstance(finding, kind)), None)
            if isinstance(finding, Interval):
                whole = dataclasses.replace(whole, intervals=(*whole.intervals, finding))
            elif slot is None:
                raise InputError(f"a record cannot hold a {type(finding).__name__}")
            elif getattr(whole, slot) not in (None, finding):
                raise InputError(f"a record holds one {type(finding).__name__}, and two differ")
            else:
                fields: dict[str, Any] = {slot: finding}
                whole = dataclasses.replace(whole, **fields)
        return whole

    def __repr__(self) -> str:
        parts = "".join(f", {type(each).__name__}" for each in self.all_findings())
        return f"<Record of {len(self.dag.arcs)} arcs from {self.n_cases:,.10g} cases{parts}>"


def _in_words(setting: object) -> str:
    if isinstance(setting, dict):
        return "; ".join(f"{name}: {_in_words(each)}" for name, each in setting.items())
    if isinstance(setting, list | tuple):
        parts = (
            f"({_in_words(x)})" if isinstance(x, list | tuple) else _in_words(x) for x in setting
        )
        return ", ".join(parts) or "none"
    if isinstance(setting, bool):
        return "yes" if setting else "no"
    return setting if isinstance(setting, str) else repr(setting).strip("<>")


def _sections_of(effects: Iterable[Effect]) -> list[tuple[str, str]]:
    given: list[Any] = [*effects] if isinstance(effects, list | tuple | Iterator) else [effects]
    for each in (each for each in given if not isinstance(each, Effect)):
        raise InputError(f"effects must be results of jaxbn.causal, not {type(each).__name__}")
    return [each._report_section() for each in given]


def record(
    result: LearnResult | Bootstrap | TableLike,
    *findings: Bootstrap | Sensitivity | CrossValidation | Interval | IndependenceTests | FitCheck,
    structure: Structure = None,
    **options: Any,
) -> Record:
    """Gather a learned network, and what else was found on the same table, into a `Record`.

    Args:
        result: A result of `learn` or of `bootstrap`, or with `structure`, a table.
        *findings: Results of `bootstrap`, `sensitivity`, `cross_validate`, `check_fit` and
            `independence_tests`, at most one of each, and any number of results of `interval`.
        structure: A structure of your own, which is fitted to the table.
        **options: With `structure`, the options of `learn` for the score and the table.

    Example:
        >>> import jaxbn as bn
        >>> cases = {"rain": [0, 1] * 20, "wet": [0, 1] * 18 + [1, 0] * 2}
        >>> kept = record(bn.learn(cases))
        >>> kept, kept.matches(cases)
        (<Record of 1 arcs from 40 cases>, True)
    """
    if isinstance(result, Bootstrap | LearnResult):
        if structure is not None or options:
            raise InputError("a result has its own structure and options, so record takes no more")
        if isinstance(result, Bootstrap):
            return _checked(result.learned, result, *findings)
        return _checked(result, *findings)
    if structure is None:
        raise InputError(
            f"record needs a result of learn or bootstrap, not {type(result).__name__}; a table "
            "needs a structure too"
        )
    recipe = fixed_recipe(structure, options)
    return _checked(learn_to_the_end(recipe, read_cases(recipe, result)), *findings)


def _checked(result: LearnResult, *findings: object) -> Record:
    """The record with these findings. It keeps no rows, so its fit can be checked only now."""
    whole, table = _record_of(result).with_findings(*findings), result.data
    if whole.fit_check or not table.domain.numeric or isinstance(whole.network, DynamicNetwork):
        return whole
    if table.intervened is not None and table.intervened[table.weights > 0].any(axis=1).all():
        return whole
    return whole.with_findings(check_fit(whole.network, table, seed=whole.seed))


def _record_of(result: LearnResult) -> Record:
    with progress_bar("recording", show=result.recipe.progress):
        is_fixed = isinstance(result.recipe, FixedRecipe)
        flat, network, top = on_rows(result), result.network, result.top
        if is_fixed:
            top = (top[0]._replace(log_score=fixed_log_score(flat)),)
        factors = arc_log_bayes_factors(completed_scorer(flat), flat.dag)
    versions = {name: importlib.metadata.version(name) for name in ("jax", "numpy")}
    arcs = set(result.dag.arcs)
    as_found = ("score_kind", "trace", "stop_reason", "seconds", "device")
    return Record(
        **{name: getattr(result, name) for name in as_found},
        network=network,
        top=top,
        settings=from_plain(recipe_to_plain(result.recipe)),
        seed=result.recipe.seed,
        versions={"jaxbn": __version__, **versions, "python": platform.python_version()},
        data_hash=data_hash(result.data),
        n_cases=result.data.n_cases,
        cautions=cautions(result.data, result.score, result.dag),
        log_bayes_factors={arc: each for arc, each in factors.items() if arc in arcs},
        undirected=result.pdag.edges,
        by_curves=result.pdag.by_curves,
        is_fixed=is_fixed,
        table_summary=_methods.TableSummary.of(result),
    )


def load_record(path: PathLike) -> Record:
    """Read what `Record.save` wrote. The file holds only data, so reading it runs no code."""
    source = read_source(path)
    with source.blamed():
        try:
            stored = json.loads(source.data)
            if not isinstance(stored, dict) or stored.get("format") != _FORMAT:
                raise InputError(f'this is not a record: it lacks "format": "{_FORMAT}"')
            check_version(stored.get("version"), _VERSION)
            found: Record = decoded(Record, stored, "the record")
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise InputError("this is not a record, or not a whole one") from None
        if not found.top or (found.sensitivity and not found.sensitivity.points):
            raise InputError("the record holds no structures")
        for name in found.settings.keys() & {"bins", "hidden", "pattern", "states", "transform"}:
            found.settings[name] = _as_mapping(found.settings[name])
        if found.versions.get("jaxbn", "").startswith("0.1."):
            found.settings.update(reading_in_0_1(found.settings, found.network.domain))
        return found


def _as_mapping(value: Any) -> Any:
    """An older file holds a setting that is given by name as a list of pairs."""
    pairs = value if isinstance(value, list) else []
    if pairs and all(isinstance(x, list) and len(x) == 2 and isinstance(x[0], str) for x in pairs):
        return {name: _as_mapping(each) for name, each in pairs}
    return value


def data_hash(data: Dataset) -> str:
    """A hash of the names, states, cases and groups' sizes, whatever their order."""
    rows = data.select(sorted(data.variables)).distinct()
    if rows.domain.numeric:
        names = {**rows.domain.discrete.to_dict(), **dict.fromkeys(rows.domain.numeric, ())}
        cells: tuple[Any, str] = np.nan_to_num(rows.values, nan=np.inf), "<f8"
    else:
        names, cells = rows.domain.to_dict(), (rows.codes, "<i4")
    hasher = hashlib.sha256(json.dumps(names).encode())
    for array, kind in (cells, (rows.weights, "<f8"), (rows.intervened, "u1")):
        if array is not None:
            hasher.update(np.ascontiguousarray(array, kind).tobytes())
    if data.groups is not None:
        hasher.update(np.sort(group_sizes(data)[1]).astype("<f4").tobytes())
    return hasher.hexdigest()
