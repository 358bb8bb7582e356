"""What every search returns."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jaxbn.core import Dag, Pdag, cpdag
from jaxbn.core.internal import Displayable, optional_import, structure_text

StopReason = Literal[
    "optimal", "local_maximum", "converged", "unsettled", "finished", "time_limit", "interrupted"
]

STOP_REASONS: dict[str, str] = {
    "optimal": "no structure that this search covers scores higher",
    "local_maximum": "no single change raises the score",
    "converged": "further steps had stopped finding anything better",
    "unsettled": "it had taken its steps, but may have missed something; a time limit would help",
    "finished": "it had taken all its steps",
    "time_limit": "the time limit was reached",
    "interrupted": "it was interrupted",
}


class ScoredDag(NamedTuple):
    """A structure with its score.

    Attributes:
        dag: The structure.
        log_score: Its log score.
        probability: Its posterior probability relative to the other structures kept.
    """

    dag: Dag
    log_score: float
    probability: float


class TracePoint(NamedTuple):
    """One step of a search's path.

    Attributes:
        step: The number of the step, from 0.
        seconds: The time since the search began.
        log_score: The log score of the structure that the search had reached.
    """

    step: int
    seconds: float
    log_score: float


@dataclass(frozen=True, kw_only=True, repr=False)
class SearchResult(Displayable):
    """The best structures that a search visited.

    Attributes:
        top: The structures kept, best first.
        trace: The search's path, thinned to at most 2,000 points.
        stop_reason: "optimal", "local_maximum", "converged" (by the search's own rule),
            "unsettled" (it may have missed something, so a time limit would help), "finished" (all
            its steps), "time_limit" or "interrupted".
        seconds: How long the search took.
        approximate: Whether the log scores are estimates, because the prior network, or a
            candidate of structural EM, was too dense for exact inference.
        sampled_prior: Whether the search was steered by a sample of the prior network, because
            exact exponents for every candidate would have taken too long. The log scores are
            still exact.
    """

    top: tuple[ScoredDag, ...]
    trace: tuple[TracePoint, ...]
    stop_reason: StopReason
    seconds: float
    approximate: bool = False
    sampled_prior: bool = False
    known_pdag: Pdag | None = None

    @property
    def dag(self) -> Dag:
        """The best structure."""
        return self.top[0].dag

    @property
    def log_score(self) -> float:
        """The best structure's log score, with its part of the structure prior."""
        return self.top[0].log_score

    @property
    def pdag(self) -> Pdag:
        """The best structure, with an undirected edge wherever the direction is undecided.

        A direction is decided by the equivalence class, by the constraints or by interventions.
        Its `by_curves` lists the undecided links whose direction in `dag` rests on a curve.
        """
        return cpdag(self.dag) if self.known_pdag is None else self.known_pdag

    def to_pandas(self) -> Any:
        """The structures kept, as a pandas DataFrame of `log_score`, `probability` and `arcs`."""
        rows = [(each.log_score, each.probability, each.dag.arcs) for each in self.top]
        pandas = optional_import("pandas")
        return pandas.DataFrame(rows, columns=["log_score", "probability", "arcs"])

    def _structure_text(self) -> tuple[Dag, str]:
        """The arcs that are printed, and their lines."""
        return self.dag, structure_text(self.dag)

    def __str__(self) -> str:
        (shown, lines), edges = self._structure_text(), self.pdag.edges
        notes = {
            (min(arc), max(arc)): f"  (a curve suggests {arc[0]} -> {arc[1]})"
            for arc in self.pdag.by_curves
        }
        links = "".join(f"\n  {edge[0]} -- {edge[1]}{notes.get(edge, '')}" for edge in edges)
        undecided = (
            f"\n\nUndecided in direction, {len(edges)} link{'s' * (len(edges) > 1)}:{links}"
            * bool(edges)
        )
        advice = "\n\nThe search is unsettled, so a time_limit would help it."
        advice *= self.stop_reason == "unsettled"
        return f"Structure, {len(shown.arcs)} arcs:\n{lines}{undecided}{advice}"

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self.dag.arcs)} arcs among {len(self.dag.variables)} "
            f"variables, log score {self.log_score:.2f}, "
            f"{self.stop_reason} in {self.seconds:.2f} s>"
        )
