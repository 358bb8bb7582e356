"""A Bayesian network: a structure, and a table of probabilities for each variable."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxbn.core._arrays import Floats, frozen
from jaxbn.core._dag import Dag
from jaxbn.core._display import Displayable
from jaxbn.core._domain import Domain, label
from jaxbn.core._errors import InputError, TooLargeError, listed
from jaxbn.core._notations import parse_structure
from jaxbn.core._read_only import ReadOnlyDict
from jaxbn.core._table import Table

MAX_TABLE_CELLS = 2**27
"""A table of this many float64 cells takes 1 GiB."""

ROW_SUM_TOLERANCE = 0.02
"""Files round their probabilities, some to two decimals, so a row may miss 1 by this much."""

ROUNDING_BELOW_ZERO = 1e-6
"""A remainder such as 1 - 0.9 - 0.1 can fall below 0. In float32 it does so by less than this."""

MAX_TABLE_AXES = 64
"""NumPy's limit on the dimensions of an array."""

_HOW_TO_EDIT = (
    "a Network cannot be changed; the functions of jaxbn.edit return a new one, as in "
    "net = jaxbn.edit.set_table(net, name, table)"
)


def table_shape(domain: Domain, child: str, parents: Sequence[str]) -> tuple[int, ...]:
    """The shape of a family's table, refused before anything is allocated if it is too large."""
    shape = tuple(len(domain.states(name)) for name in (*parents, child))
    cells = math.prod(shape)
    if cells > MAX_TABLE_CELLS or len(shape) > MAX_TABLE_AXES:
        size = f"{cells:,}" if cells < 10**18 else f"about 10^{math.log10(cells):.0f}"
        raise TooLargeError(
            f"the table of {child!r}, with {len(parents)} parents, needs {size} cells; "
            f"the limit is {MAX_TABLE_CELLS:,} cells and {MAX_TABLE_AXES - 1} parents"
        )
    return shape


class Network(Displayable):
    """A discrete Bayesian network.

    Args:
        domain: The variables and their states.
        dag: The structure, over the same variables.
        tables: For each variable, p(variable | parents) with one axis for each of
            `dag.parents(variable)` and a last axis for the variable. A row that sums to within
            0.02 of 1 is renormalised; any other is refused.
        counts: For a fitted network, arrays of the same shapes: the cases counted plus the
            prior's exponents.
        name: What files call the network.

    Example:
        >>> domain = Domain({"rain": ["no", "yes"], "wet": ["no", "yes"]})
        >>> dag = Dag(domain, [("rain", "wet")])
        >>> net = Network(domain, dag, {"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.0, 1.0]]})
        >>> net.table("wet")["no", "yes"]
        0.1
    """

    __slots__ = ("__weakref__", "_counts", "_dag", "_domain", "_name", "_tables")

    def __init__(
        self,
        domain: Domain,
        dag: Dag,
        tables: Mapping[str, ArrayLike],
        *,
        counts: Mapping[str, ArrayLike] | None = None,
        name: str = "",
    ) -> None:
        if extra := sorted(set(domain.variables) ^ set(dag.variables)):
            raise InputError(
                f"the domain and the graph must share variables, unlike {listed(extra)}"
            )
        self._domain = domain
        self._dag = dag if dag.variables == domain.variables else Dag(domain, dag.arcs)
        self._name = name
        arrays = self._arrays(tables, dag, "table")
        self._tables = {child: self._normalised(child, table) for child, table in arrays.items()}
        self._counts = None if counts is None else self._arrays(counts, dag, "counts")

    @staticmethod
    def from_families(
        domain: Domain, families: Mapping[str, tuple[Sequence[str], ArrayLike]], *, name: str = ""
    ) -> "Network":
        """Build a network from each variable's parents and table.

        Args:
            domain: The variables and their states.
            families: For each variable, a pair (parents, table). The table has an axis for each
                parent, in the order listed, and a last axis for the variable.
            name: What files call the network.
        """
        dag = Dag(domain, [(p, child) for child, (parents, _) in families.items() for p in parents])
        tables = {}
        for child, (parents, table) in families.items():
            given = list(map(label, parents))
            if len(set(given)) < len(given):
                raise InputError(f"{child!r} lists a parent twice: {listed(given)}")
            array = checked_array(domain, child, given, table, "table")
            tables[child] = array.transpose(*map(given.index, dag.parents(child)), -1)
        return Network(domain, dag, tables, name=name)

    def _arrays(self, given: Mapping[str, ArrayLike], dag: Dag, what: str) -> dict[str, Floats]:
        by_name = {self._domain.variables[self._domain.index(k)]: v for k, v in given.items()}
        arrays = {}
        for child in self._domain:
            if child not in by_name:
                raise InputError(f"variable {child!r} has no {what}")
            parents = dag.parents(child)
            array = checked_array(self._domain, child, parents, by_name[child], what)
            axes = [*map(parents.index, self._dag.parents(child)), -1]
            arrays[child] = frozen(np.array(array.transpose(axes), order="C"))
        return arrays

    def _normalised(self, child: str, table: Floats) -> Floats:
        sums = row_sums(table)
        error = np.abs(sums - 1)
        if error.max() > ROW_SUM_TOLERANCE + 1e-12:
            row = np.unravel_index(error.argmax(), error.shape)
            states = zip(self._dag.parents(child), row, strict=False)
            given = ", ".join(f"{name}={self._domain.states(name)[i]}" for name, i in states)
            raise InputError(
                f"the probabilities of {child!r}{given and ' given '}{given} "
                f"sum to {sums[row]:.6g}, not 1"
            )
        # Rows that are right but for rounding stay as they are, so saving and loading is lossless.
        is_off = error > 1e-12
        return frozen(np.where(is_off, table / sums, table)) if is_off.any() else table

    @property
    def domain(self) -> Domain:
        """The variables and their states."""
        return self._domain

    @property
    def dag(self) -> Dag:
        """The structure."""
        return self._dag

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables' names."""
        return self._domain.variables

    @property
    def name(self) -> str:
        """What files call the network."""
        return self._name

    @property
    def tables(self) -> dict[str, Floats]:
        """Each variable's read-only array, with axes `(*dag.parents(variable), variable)`."""
        return ReadOnlyDict(self._tables, _HOW_TO_EDIT)

    @property
    def counts(self) -> dict[str, Floats] | None:
        """The posterior counts behind `tables`, or None if the network was not fitted."""
        return None if self._counts is None else ReadOnlyDict(self._counts, _HOW_TO_EDIT)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(table.size - table.size // table.shape[-1] for table in self._tables.values())

    def table(self, variable: object) -> Table:
        """p(variable | parents), as a `Table` that is indexed by state labels."""
        parents, child = self._dag.parents(variable), label(variable)
        return Table(self._domain.select((*parents, child)), self._tables[child], given=parents)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by way of the constructor, which makes the arrays read-only again."""
        build = functools.partial(Network, counts=self._counts, name=self._name)
        return build, (self._domain, self._dag, self._tables)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return NotImplemented
        return (
            (self._domain, self._dag) == (other._domain, other._dag)
            and _same_arrays(self._tables, other._tables)
            and _same_arrays(self._counts or {}, other._counts or {})
        )

    def __hash__(self) -> int:
        return hash((self._domain, self._dag))

    def __repr__(self) -> str:
        name = f" {self._name!r}" if self._name else ""
        return (
            f"<Network{name} of {len(self._domain)} variables, {len(self._dag.arcs)} arcs "
            f"and {self.n_parameters:,} parameters>"
        )


def structure_of(model: object, option: str = "the structure") -> Dag:
    """The graph of a `Dag`, a `Network` or a search's result, or one in any of the notations."""
    dag = model if isinstance(model, Dag) else getattr(model, "dag", None)
    if not isinstance(dag, Dag) and (dag := parse_structure(model)) is None:
        raise InputError(
            f"{option} must be a Dag or a Network, a list or table of arcs, an adjacency matrix, a "
            f"model string or dagitty's text, not {type(model).__name__}"
        )
    return dag


def row_sums(table: Floats) -> Floats:
    """The sums over the last axis, which is kept. NumPy's own sum is slow on so short an axis."""
    if table.size < 1024 or table.shape[-1] >= 8:  # from 8 on it adds in another order
        return np.asarray(table.sum(axis=-1, keepdims=True))
    return np.asarray(functools.reduce(np.add, np.moveaxis(table, -1, 0))[..., None])


def checked_array(
    domain: Domain, child: str, parents: Sequence[str], values: ArrayLike, what: str
) -> Floats:
    """Convert a family's table or counts to an array, and check its shape and values."""
    shape = table_shape(domain, child, parents)
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"the {what} of {child!r} must be an array of numbers") from None
    if array.shape != shape:
        axes = listed((*parents, child))
        raise InputError(f"the {what} of {child!r} needs shape {shape} ({axes}), not {array.shape}")
    if not (np.isfinite(array).all() and (least := array.min()) >= -ROUNDING_BELOW_ZERO):
        raise InputError(f"the {what} of {child!r} holds a negative or non-finite number")
    return array if least >= 0 else np.maximum(array, 0)


def _same_arrays(first: Mapping[str, Floats], second: Mapping[str, Floats]) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
