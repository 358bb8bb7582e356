"""Making a score or a search from its name and its options."""

from collections.abc import Mapping, Set
from typing import Any

from jaxbn.core import InputError, Network
from jaxbn.core.internal import Option, Registry, listed, notify, split_off
from jaxbn.io.internal import as_network
from jaxbn.scores import Score
from jaxbn.scores.internal import SCORES
from jaxbn.search import Search
from jaxbn.search.internal import SEARCHES


def score_options(name: object) -> Mapping[str, Option]:
    """The options of the score of this name. BDeu is BDe without those for a prior network."""
    left_out = ("prior", "uniform_mix") if name == "bdeu" else ()
    return {key: each for key, each in SCORES.options(name).items() if key not in left_out}


def make_score(
    score: Score | str | None, keywords: dict[str, Any], shared: Set[str] = frozenset()
) -> Score:
    """The score that a name and its options describe. Those options leave `keywords`."""
    given = _given(SCORES, score, keywords, shared)
    if isinstance(score, Score):
        if given:
            raise InputError(f"{listed(given)} must be set on the score itself: {score!r}")
        return score
    name = _default_score(given) if score is None else score
    if given.get("families") == "linear" and "families" not in score_options(name):
        del given["families"]  # that is all that it has
    for option in sorted(given.keys() - score_options(name).keys()):
        hint = "; use structure_prior for its arcs alone" if option == "prior" else ""
        raise InputError(f"the {name} score has no use for {option}{hint}")
    made: Score = SCORES.find(name)(**given)
    return made


def as_prior(model: object, score: object, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that make a network the prior of its own fit, unless the user chose another."""
    takes_one = score in (None, "auto") or (score in ("bde", "bge") and keywords.get("ess"))
    if not (isinstance(model, Network) and takes_one and keywords.get("prior") is None):
        return {}
    if keywords.get("ess") and not (model.is_tabular or model.is_gaussian):
        notify("with ess, a network that is not all tables or all Gaussian gives only its arcs")
        return {}
    return {"prior": model}


def _default_score(given: dict[str, Any]) -> str:
    """The auto score, unless `ess` asks for a prior of fixed strength."""
    if "ess" not in given:
        return "auto"
    if "prior" not in given:
        return "bdeu"
    given["prior"] = as_network(given["prior"])
    return "bde" if given["prior"].is_tabular else "bge"


def make_search(
    search: Search | str, keywords: dict[str, Any], shared: Set[str] = frozenset()
) -> Search:
    """The search that a name and its options describe. Those options leave `keywords`."""
    given = _given(SEARCHES, search, keywords, shared)
    if isinstance(search, Search):
        if given:
            raise InputError(f"{listed(given)} must be set on the search itself: {search!r}")
        return search
    for option in sorted(given.keys() - SEARCHES.options(search).keys()):
        users = listed(SEARCHES.taking(option))
        raise InputError(f"the {search} search has no use for {option}; it is for {users}")
    made: Search = SEARCHES.find(search)(**given)
    return made


def _given(
    registry: Registry, chosen: object, keywords: dict[str, Any], shared: Set[str]
) -> dict[str, Any]:
    """Take out a registry's options. A `shared` one is taken only for its own class."""
    own = registry.options(chosen) if isinstance(chosen, str) else {}
    taken = split_off(keywords, {*own, *(registry.all_options().keys() - shared)})
    return {name: value for name, value in taken.items() if value is not None}
