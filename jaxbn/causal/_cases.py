"""The rows that a question is answered from.

Rows that lack a variable of the subgroup are left out. Those that lack anything else still belong
to the population: a missing outcome is weighted for, and other missing cells are imputed.
"""

from typing import Any

import numpy as np

from jaxbn.causal._estimation import imputations, serial_blocks
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Question
from jaxbn.core import Dataset, InputError
from jaxbn.learning.internal import Recipe
from jaxbn.trust.internal import check_groups, count_groups


class Cases:
    """A table's rows, by the part that they play.

    Attributes:
        table: The rows that show the subgroup's variables.
        usable: Those of them in which nothing but a treatment was set by an experiment.
        rows: Those of them that are in the subgroup.
        are_seen: Those of them that show the treatments and the outcome.
        seen: The table of those.
        auxiliary: The variables that may explain why the outcome is missing.
    """

    def __init__(self, question: Question, table: Dataset, recipe: Recipe) -> None:
        self._question, self._recipe = question, recipe
        self._excluded = {"a cell is missing": table.n_left_out} if table.n_left_out else {}
        kept = table.weights > 0

        def exclude(rows: Any, reason: str) -> None:
            if count := int((kept & rows).sum()):
                self._excluded[reason] = count
            kept[rows] = False

        for name in question.given:
            exclude(np.isnan(table.column(name)), f"{name} is missing")
        self.table, shown = table.take(kept), kept.copy()
        self.table = self.table.with_metadata(n_left_out=sum(self._excluded.values()))
        for name in set(table.variables).difference(question.treatments):
            exclude(table.was_set(name), "another variable was set")
        self.usable = kept[shown]
        exclude(~question.in_subgroup(table), "outside the subgroup")
        self.rows, self._left_out = kept[shown], dict(self._excluded)
        for name in (*question.treatments, question.outcome):
            exclude(np.isnan(table.column(name)), f"{name} is missing")
        if not kept.any():
            reasons = "; ".join(f"{why}: {n:,}" for why, n in self._excluded.items())
            if question.evidence.values.keys() & table.domain.numeric.keys():
                reasons += "; a numeric variable takes a range, as in given={'age': (40, 60)}"
            raise InputError(f"no row is left to estimate the effect from ({reasons})")
        self.are_seen, self.seen = kept[shown], table.take(kept)
        check_groups(self.seen)
        dropouts = self.table.take(self.rows & np.isnan(self.table.column(question.outcome)))
        shown_by = zip(table.variables, (~dropouts.is_missing).sum(axis=0), strict=True)
        taken = {*question.roles, *question.given}
        self.auxiliary = tuple(v for v, n in shown_by if 2 * n > len(dropouts) and v not in taken)
        self._n_dropouts, self._n_blocks = len(dropouts), 0
        self._completions: dict[Names, list[Dataset]] = {}

    def described(self) -> dict[str, Any]:
        """The fields of a result that say which rows were used."""
        return {
            "n_cases": self.seen.n_cases,
            "n_groups": count_groups(self.seen),
            "n_blocks": self._n_blocks or None,
            "n_dropouts": self._n_dropouts,
            "excluded": self._excluded,
            "_left_out": self._left_out,
            "_n_surveyed": len(self.seen) if self.seen.weight_kind == "survey" else None,
        }

    def for_learning(self) -> Dataset:
        """The rows that show the treatments and the outcome, in the subgroup or not."""
        asked = self.table.select((*self._question.treatments, self._question.outcome))
        table = self.table.take(~asked.is_missing.any(axis=1))
        return table.with_metadata(n_left_out=table.n_left_out + len(self.table) - len(table))

    def allow_for_order(self, covariates: Names) -> None:
        """Group rows that depend on their neighbours into blocks. Call it before estimating."""
        question = self._question
        table = self.table.select((*covariates, *question.roles, question.outcome))
        rows = np.flatnonzero(self.rows & ~table.is_missing.any(axis=1))
        blocks = serial_blocks(question, table.take(rows), covariates) if len(rows) > 2 else None
        if blocks is not None:
            groups = blocks[np.searchsorted(rows, range(len(table))).clip(0, len(rows) - 1)]
            self.table = self.table.with_metadata(groups=groups)
            self._n_blocks = len(np.unique(blocks))

    def completions(self, covariates: Names, later: Names = ()) -> list[Dataset]:
        """The table itself, or several in which these and the treatments are imputed."""
        question, table = self._question, self.table
        covariates = tuple(dict.fromkeys((*question.given, *covariates, *self.auxiliary)))
        needed = tuple(dict.fromkeys((*covariates, *(later or question.roles))))
        names = tuple(dict.fromkeys((*needed, question.outcome)))
        if table.select(needed).is_complete:
            return [table]
        for name in (name for name in needed if np.isnan(table.column(name)).all()):
            raise InputError(f"every cell of {name!r} is missing, so it cannot be adjusted for")
        # Those of a larger set serve too, which spares a fit for each resample's structure.
        key = next((each for each in self._completions if {*each} >= {*needed}), needed)
        if key not in self._completions:
            columns, found = [*map(table.domain.index, needed)], []
            for each in imputations(table.select(names), covariates, self._recipe):
                cells = np.array(table.cells)
                cells[:, columns] = np.transpose([each.column(name) for name in needed])
                found.append(table.with_cells(cells))
            self._completions[key] = found
        return self._completions[key]

    def n_missing(self, names: Names) -> int:
        return sum(int(np.isnan(self.table.column(name)[self.rows]).sum()) for name in names)
