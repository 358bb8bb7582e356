"""Descriptions of scores and structures, which several commands print."""

import textwrap
from typing import Any

from jaxbn.cli._report import columns
from jaxbn.core import Dag
from jaxbn.core.internal import slices_text
from jaxbn.learning.internal import DynamicResult
from jaxbn.scores import Auto, Score
from jaxbn.search import SearchResult

_TITLES = {"bde": "BDe", "bdeu": "BDeu", "bds": "BDs", "loglik": "log-likelihood"}
_TITLES |= {"auto": "auto", "qnml": "qNML", "bge": "BGe"}
_ON_INCOMPLETE = {
    "cheeseman-stutz-": "Cheeseman-Stutz, on the cells seen",
    "observed-": "on the cells seen",
    "completed-": "on a table with its missing cells drawn",
    "bound-collapse-": "by Bound and Collapse",
}


def score_rows(score: Score, prior_name: str | None) -> list[tuple[str, str]]:
    """Rows that describe the score and the structure prior, including their defaults."""
    described = _TITLES.get(score.kind, score.kind.upper())
    if isinstance(ess := score.ess, float):
        described += f", N' = {ess:g}"
    elif isinstance(ess, dict):
        described += f", N' from {min(ess.values()):g} to {max(ess.values()):g} by variable"
    described += score._describe_prior(prior_name)
    centre_name = "the given structure"
    if score.prior_network is not None and score.structure_prior == score.prior_network.dag:
        centre_name = "the prior network"
    if score.structure_prior is None:
        centre_name = "the empty graph"
    around = f"kappa = {score.kappa:.6g} for each arc that differs from {centre_name}"
    if isinstance(score, Auto) and score.arc_odds is not None:
        around = (
            f"odds of {score.arc_odds:.3g} for each arc of the prior network, as the data "
            f"suggest, and of {score.kappa:.3g} for any other"
        )
    return [("Score", described), ("Structure prior", around if score.kappa < 1 else "uniform")]


def log_score_text(figure: str, kind: str, approximate: bool) -> str:
    """A log score, with a note on how it was computed if it is not the plain one."""
    notes = [note for prefix, note in _ON_INCOMPLETE.items() if kind.startswith(prefix)]
    notes += ["with BGe for numeric variables"] * kind.endswith("+bge")
    notes += ["approximate, by sampling"] * approximate
    return f"{figure} ({'; '.join(notes)})" if notes else figure


def score_fields(score: Score) -> dict[str, Any]:
    return {"ess": score.ess, "kappa": score.kappa}


def structure_text(dag: Dag) -> str:
    """A line for each variable with its parents, in an order in which parents come first."""
    parents = ((name, ", ".join(dag.parents(name))) for name in dag.order)
    return columns([(name, listed and f"<- {listed}") for name, listed in parents], indent="  ")


def directions_text(result: SearchResult, *, directs_all: bool) -> str:
    """A result's structure, followed by the links whose direction is undecided.

    Those links are among the arcs too if the search `directs_all`, as all but PC do.
    """
    dag, pdag = result.dag, result.pdag
    shown = dag if directs_all else Dag(dag.variables, pdag.arcs)
    is_dynamic = isinstance(result, DynamicResult)
    lines = textwrap.indent(slices_text(shown), "  ") if is_dynamic else structure_text(shown)
    text = f"Structure, {len(shown.arcs)} arcs:\n{lines}"
    if not pdag.edges:
        return text
    links = "\n".join(f"  {first} -- {second}" for first, second in pdag.edges)
    return f"{text}\n\nUndecided in direction, {len(pdag.edges)} links:\n{links}"


def top_fields(result: SearchResult) -> list[dict[str, Any]]:
    return [
        {"arcs": each.dag.arcs, "log_score": each.log_score, "probability": each.probability}
        for each in result.top
    ]
