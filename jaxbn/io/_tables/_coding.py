"""Turning a raw table into a Dataset.

The columns of weights, interventions and groups are read first and set aside. Each other column
then gets its states: those of a given domain, those that the user declared, intervals if it is
binned, or else the labels that it holds. Numbers stay numbers, and identifiers are left out.
That is decided once for each distinct value, and the rows are coded by looking their values up.
"""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxbn.core import Dataset, Domain, InputError
from jaxbn.core.internal import (
    MISSING,
    Bools,
    Floats,
    Ints,
    code_type,
    listed,
    notify,
    progress_bar,
    unknown,
)
from jaxbn.io._tables._bins import EVERY_OTHER, BinRule, bin_rules, edges_in_labels
from jaxbn.io._tables._cells import Cells
from jaxbn.io._tables._joint_bins import joint_edges
from jaxbn.io._tables._kinds import Kind, kind_of
from jaxbn.io._tables._labels import MISSING_STATE, clean
from jaxbn.io._tables._numeric import NumericColumns
from jaxbn.io._tables._options import (
    TableOptions,
    option,
)
from jaxbn.io._tables._raw import RawTable, position_type
from jaxbn.io._tables._roles import complete_rows, with_roles
from jaxbn.io._tables._states import (
    States,
    binned_states,
    matched_states,
    seen_states,
    why_not_discrete,
)
from jaxbn.io._tables._suspects import check_codes, notice_edges, notice_repeated_identifier
from jaxbn.io._tables._weights import weighed, with_weight_kind

_Column = tuple[Cells, States | None]
_ABOUT_CELLS = ("discrete", "as_typed", "also_missing")


@progress_bar("coding the table")
def code_table(
    table: RawTable, options: TableOptions, *, bin_rows: Bools | Floats | None = None
) -> Dataset:
    """Decide each column's states and code its cells.

    Args:
        bin_rows: A mask over the rows of the result, or the share of each row's weight. Bin edges
            are fitted to that part alone, as cross-validation needs; states are those of all rows.
    """
    if not table.columns or not table.n_rows:
        raise InputError(f"{table.source} has no {'rows' if table.columns else 'columns'}")
    table, rules = _with_domain_names(table, options), bin_rules(options.bins)
    _check_names(table, options, rules)
    table = with_weight_kind(with_roles(table, options), options)
    coder = _Coder(table, options, rules)
    if options.drop_incomplete:
        coder.table = complete_rows(table, coder.complete())
    data = weighed(coder.dataset(bin_rows), table)
    data = data.with_metadata(groups=coder.table.groups, n_left_out=coder.table.n_left_out)
    if table.groups is None and options.domain is None:
        notice_repeated_identifier(table, options, data.variables)
    return data


def _with_domain_names(table: RawTable, options: TableOptions) -> RawTable:
    """Rename columns to the domain's names where those have padding, which reading trims."""
    padded = {clean(name): name for name in options.domain or () if name not in table.columns}
    columns = {padded.get(name, name): load for name, load in table.columns.items()}
    return replace(table, columns=columns)


def _check_names(table: RawTable, options: TableOptions, rules: dict[str, BinRule]) -> None:
    asked = {
        "columns": options.columns or (),
        "drop": options.drop,
        "bins": [name for name in rules if name != EVERY_OTHER],
        "weights": [] if options.weights is None else [options.weights],
        "interventions": [] if options.interventions is None else [options.interventions],
        "groups": [] if options.groups is None else [options.groups],
        "states": options.states,
        "discrete": options.discrete,
        "as_typed": options.as_typed,
        "also_missing": options.missing_in,
        "missing_as_state": options.missing_as_state,
    }
    for keyword, names in asked.items():
        for name in names:
            is_absent = options.allow_absent and name in (options.domain or ())
            if name not in table.columns and not (is_absent and keyword in _ABOUT_CELLS):
                problem = unknown("column", name, table.columns)
                raise InputError(f"{table.source}, {option(keyword)}: {problem}")
    if options.groups in (*asked["bins"], *options.states, *(options.numeric or ())):
        raise InputError(
            f"column {options.groups!r} holds the groups, so it is no variable and cannot be "
            "numeric or have bins or states; copy the column to use it as both"
        )


class _Coder:
    """Codes one column at a time, so that only one is ever held in a wider form."""

    def __init__(self, table: RawTable, options: TableOptions, rules: dict[str, BinRule]) -> None:
        self.table = table
        self._options = options
        self._rules = rules
        given = options.domain
        self._discrete = None if given is None else given.discrete
        self._fixed = options.states if self._discrete is None else self._discrete.to_dict()
        self._numeric = NumericColumns(table, options, self._is_taken)
        self._edges = {} if options.domain is None else options.domain.bins
        self._names = self._chosen_columns()
        self._refusals: list[str] = []
        self._left_out: dict[str, str] = {}
        self._chosen_edges: dict[str, tuple[float, ...]] = {}

    def _chosen_columns(self) -> list[str]:
        table, options = self.table, self._options
        chosen = table.columns if options.columns is None else options.columns
        names = [name for name in chosen if name in table.columns and name not in options.drop]
        if options.domain is None:
            return names
        return self._in_domain(names, options.domain)

    def _in_domain(self, names: list[str], domain: Domain) -> list[str]:
        table, options, offered = self.table, self._options, set(names)
        absent = [name for name in domain if name not in offered]
        if absent and (not options.allow_absent or len(absent) == len(domain)):
            raise InputError(
                f"{table.source} has no column {listed(absent)}; its columns are {listed(names)}"
            )
        extra = {name.casefold(): name for name in names if name not in domain}
        if miscased := next((name for name in absent if name.casefold() in extra), None):
            raise InputError(
                f"{table.source} has a column {extra[miscased.casefold()]!r} where the network has "
                f"{miscased!r}; rename it, or leave it out with {option('drop')}"
            )
        if absent and extra:
            notify(
                f"{table.source} lacks {listed(absent)}, and has {listed(extra.values())}, "
                "which the network lacks"
            )
        for name, states in options.states.items():
            if name in domain and states != domain.states(name):
                raise InputError(f"the states declared for {name!r} are not the network's")
        return [name for name in domain if name in offered]

    def _is_taken(self, name: str) -> bool:
        return name in self._fixed or name in self._rules or name in self._options.discrete

    def _kind(self, cells: Cells) -> Kind | None:
        """What a column holds, or None if an option or a network says so, or it is left out."""
        name = cells.name
        if self._is_taken(name) or name in self._numeric.named or name in self._left_out:
            return None
        kind = kind_of(cells)
        if self._options.names_column(name):
            return kind
        if kind == "identifiers":
            self._left_out[name] = "it holds identifiers"
        elif not (cells.is_seen.any() or cells.raw.declared):
            self._left_out[name] = "every cell is missing"
        return None if name in self._left_out else kind

    def _is_numeric(self, cells: Cells) -> bool:
        is_free = self._kind(cells) == "numbers" and self._options.numeric != ()
        return cells.name in self._numeric.named or (is_free and not self._general_rule(cells))

    def _cells(self, name: str) -> Cells:
        return Cells(self.table, name, self._options, self._fixed.get(name, ()))

    def complete(self) -> Bools:
        """The rows with a state in every column."""
        complete = np.ones(self.table.n_rows, bool)
        for name in self._names:
            cells = self._cells(name)
            is_numeric = self._is_numeric(cells)
            has_state = self._options.keeps_missing_as_state(name) and not is_numeric
            if has_state or name in self._left_out:
                continue
            if self._options.unknown == "missing" and self._is_fixed(name):
                complete &= cells.raw.spread(self._matched(cells).codes != MISSING, False)
            else:
                complete &= ~cells.missing_rows()
        return complete

    def dataset(self, bin_rows: Bools | Floats | None) -> Dataset:
        discrete = self._discrete_columns(bin_rows)
        return self._numeric.joined(discrete, self._names, self.table.intervened)

    def _discrete_columns(self, bin_rows: Bools | Floats | None) -> Dataset:
        table = self.table
        row_cases = table.weights
        if bin_rows is not None:
            row_cases = bin_rows * (np.ones(table.n_rows) if row_cases is None else row_cases)
        marks: Counter[str] = Counter()
        found: dict[str, States] = {}
        columns: dict[str, Ints] = {}

        def states_of(name: str) -> _Column:
            cells = self._cells(name)
            is_numeric = self._is_numeric(cells)
            if name in self._left_out:
                return cells, None
            check_codes(cells)
            if is_numeric:
                self._numeric.read(cells)
                marks.update(cells.missing_counts())
                return cells, None
            return cells, self._states(cells, row_cases)

        if any(rule.is_joint for rule in self._rules.values()):
            states_of = functools.cache(states_of)  # so that no notice is given twice
            self._rules = self._rules | self._joint_rules(states_of, row_cases)
        with progress_bar("at", unit="columns", total=len(self._names)) as bar:
            for name in self._names:
                cells, states = states_of(name)
                if states:
                    marks.update(cells.missing_counts())
                    found[name], columns[name] = self._coded(cells, states)
                bar.update()
        if self._refusals:
            raise InputError(
                f"{table.source} has columns that are not discrete: {'; '.join(self._refusals[:8])}"
                f"{'; and more' if len(self._refusals) > 8 else ''}. Keep numbers with "
                f"{option('numeric')}, cut them into intervals with {option('bins')}, leave "
                f"identifiers out with {option('drop')}, or name categories in {option('discrete')}"
            )
        self._leave_out()
        _report_missing(table.source, +marks)
        notice_edges(table.source, self._chosen_edges)
        domain = self._discrete or Domain(
            {name: states.labels for name, states in found.items()},
            bins={name: states.edges for name, states in found.items() if states.edges is not None},
        )
        codes = np.empty((table.n_rows, len(domain)), code_type(domain), order="F")
        for i, name in enumerate(domain):
            codes[:, i] = columns.pop(name, MISSING)
        return Dataset(domain, codes, weights=table.weights, intervened=self._intervened(domain))

    def _leave_out(self) -> None:
        source = self.table.source
        reasons = "; ".join(f"{name!r}, as {why}" for name, why in [*self._left_out.items()][:8])
        reasons += "; and more" * (len(self._left_out) > 8)
        self._names = [name for name in self._names if name not in self._left_out]
        if not self._names:
            raise InputError(
                f"no column of {source} is left to be a variable"
                + f" after leaving out {reasons}" * bool(reasons)
            )
        if reasons:
            notify(
                f"{source}: left out: {reasons}; {option('discrete')} or {option('numeric')} keeps "
                "a column"
            )

    def _joint_rules(
        self, states_of: Callable[[str], _Column], cases: Floats | None
    ) -> dict[str, BinRule]:
        """Rules with given edges, for the columns whose bins depend on other columns."""
        rules, numbers = {}, {}
        for name in (name for name in self._names if name not in self._edges):
            cells, rule = self._cells(name), self._rules.get(name)
            if rule is None and not self._is_fixed(name) and self._kind(cells):
                rule = self._general_rule(cells)
            if rule is not None and rule.is_joint:
                rules[name] = rule
                numbers[name] = cells.raw.spread(cells.numbers("binning"), np.nan)

        def codes_of(name: str) -> Ints | None:
            cells, states = states_of(name)
            return None if states is None else self._coded(cells, states)[1]

        cases = np.ones(self.table.n_rows) if cases is None else cases
        edges = joint_edges(rules, numbers, self._names, codes_of, cases)
        self._chosen_edges |= edges
        return {name: BinRule("edges", len(each) + 1, each) for name, each in edges.items()}

    def _is_fixed(self, name: str) -> bool:
        return name in self._fixed and (self._options.domain is not None or name not in self._rules)

    def _matched(self, cells: Cells) -> States:
        states = self._fixed[cells.name]
        edges = self._edges[cells.name] if cells.name in self._edges else edges_in_labels(states)
        rule = self._rules.get(cells.name)
        if edges is None and rule is not None:  # an expert's network names the bins
            return binned_states(cells, rule, self.table.weights, states)
        if rule is not None and rule.given not in ((), edges):
            raise InputError(f"the network cuts {cells.name!r} at {edges}, not at {rule.given}")
        return matched_states(cells, states, edges, self._options)

    def _states(self, cells: Cells, row_cases: Floats | None) -> States | None:
        """The column's states, or None once it is noted as not discrete."""
        name = cells.name
        if self._is_fixed(name):
            return self._matched(cells)
        if not (cells.is_seen.any() or (cells.raw.declared and not cells.is_missing.all())):
            raise InputError(
                f"{self.table.source}: every cell of column {name!r} is missing; leave it out with "
                f"{option('drop')}, or declare its {option('states')}"
            )
        rule = self._rules.get(name) or self._general_rule(cells)
        if rule is not None:
            states = binned_states(cells, rule, row_cases, self._fixed.get(name))
            if name not in self._rules or not rule.given:
                self._chosen_edges[name] = states.edges or ()
            return states
        if name not in self._options.discrete and (refusal := why_not_discrete(cells)):
            self._refusals.append(refusal)
            return None
        return seen_states(cells, self._options)

    def _general_rule(self, cells: Cells) -> BinRule | None:
        """The rule for all numeric columns, if this is one and has more values than bins."""
        rule = self._rules.get(EVERY_OTHER)
        if rule is None or cells.is_seen.sum() <= rule.count or cells.name == rule.target:
            return None
        return rule if cells.holds_numbers and cells.name not in self._options.discrete else None

    def _coded(self, cells: Cells, states: States) -> tuple[States, Ints]:
        missing_code = MISSING
        if self._options.keeps_missing_as_state(cells.name):
            states, missing_code = self._with_missing_state(cells, states)
        per_value = np.where(states.codes == MISSING, missing_code, states.codes)
        return states, cells.raw.spread(
            per_value.astype(position_type(len(states.labels))), missing_code
        )

    def _with_missing_state(self, cells: Cells, states: States) -> tuple[States, int]:
        if MISSING_STATE in states.labels:
            return states, states.labels.index(MISSING_STATE)
        if not cells.raw.spread(states.codes == MISSING, True).any():
            return states, MISSING
        if self._options.domain is None:
            # A Domain with edges allows no extra state, so only the labels keep the edges.
            return States((*states.labels, MISSING_STATE), states.codes), len(states.labels)
        if self._options.all_missing_as_state:
            return states, MISSING
        raise InputError(
            f"{option('missing_as_state')}: the network's {cells.name!r} has no state "
            f"{MISSING_STATE!r}"
        )

    def _intervened(self, domain: Domain) -> Bools | None:
        if not self.table.intervened:
            return None
        intervened = np.zeros((self.table.n_rows, len(domain)), bool, order="F")
        for name, rows in self.table.intervened.items():
            if name in domain:
                intervened[:, domain.index(name)] = rows
        return intervened


def _report_missing(source: str, marks: Counter[str]) -> None:
    if marks:
        counts = [f"{n:,} {repr(mark) if mark else 'empty'}" for mark, n in sorted(marks.items())]
        notify(
            f"{source}: cells read as missing: {', '.join(counts)}; see {option('missing')} and "
            f"{option('as_typed')}"
        )
