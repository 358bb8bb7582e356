"""A report as one HTML page, made from the template `_page.html`.

The template escapes every value, and pictures are embedded as images, in which no script can run.
So names from the user's data are never read as markup. An effect brings its own markup, and does
its own escaping.
"""

import importlib.resources
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import jaxbn.plot as plot
from jaxbn.core import Constraints, Dag, FormatError, Network, Pdag
from jaxbn.core.internal import Arc, DynamicNetwork, PathLike, Window, check_writable
from jaxbn.plot.internal import Influences, as_svg, draw_dependence, html
from jaxbn.trust._bootstrap import Bootstrap
from jaxbn.trust._finding import Finding, shown

_MOST_ARCS_DRAWN, _MOST_FINDINGS = 400, 5000
_MOST_TABLE_ROWS, _MOST_TABLE_COLUMNS, _MOST_CURVES = 64, 24, 40
"""These limits keep a page quick to make and to open."""

_TITLES = {
    "Bootstrap": "Arc strengths",
    "CrossValidation": "Cross-validation",
    "FitCheck": "How well it fits",
    "Sensitivity": "Sensitivity to the prior",
    "IndependenceTests": "Tests of the independences",
    "Interval": "An answer and its interval",
}


class Section(NamedTuple):
    """A heading, some sentences, a table and perhaps a picture, which is a data URL."""

    title: str
    notes: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    picture: str | None = None


@runtime_checkable
class Effect(Protocol):
    """A result of `jaxbn.causal`, which lies above this folder."""

    def _report_section(self) -> tuple[str, str]:
        """An escaped fragment of HTML, and plain sentences for the methods paragraph."""


class _Learned(Protocol):
    @property
    def dag(self) -> Dag: ...

    @property
    def pdag(self) -> Pdag: ...


def check_page_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise FormatError(f"cannot write {path}: a report's name must end in .html")
    check_writable(path)


def page(network: Network, **parts: object) -> str:
    """The page's text, from the parts that the template names. The network's tables come last."""
    import jinja2

    source = importlib.resources.files("jaxbn.trust").joinpath("_page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    text = environment.from_string(source).render(**parts, tables=_all_tables(network))
    return text.encode(errors="replace").decode()  # JSON can hold half a surrogate pair


def network_section(
    learned: _Learned,
    factors: Mapping[Arc, float],
    knowledge: Constraints,
    bootstrap: Bootstrap | None,
) -> Section:
    """The network's picture, and the evidence for each of its arcs."""
    header = ["parent", "child", "log Bayes factor", "direction"]
    compelled, required = set(learned.pdag.arcs), {tuple(arc) for arc in knowledge.require}
    kinds = dict.fromkeys(compelled, "compelled") | dict.fromkeys(required, "required")
    kinds |= dict.fromkeys(learned.pdag.by_curves, "undecided, but curves favour it")
    rows = [[*arc, f"{x:z,.2f}", kinds.get(arc, "undecided")] for arc, x in factors.items()]
    notes = [
        "Learned from the whole table. Width shows each arc's log Bayes factor against leaving it "
        "out. Undecided arcs point the other way in an equivalent structure that no constraint "
        "or intervention rules out."
    ]
    if bootstrap is None:
        notes.append("No bootstrap was run. Even an arc with a large factor may not survive one.")
    else:
        presence = {frozenset(arc[:2]): arc.presence for arc in bootstrap.strengths}
        header.append("presence in the bootstrap")
        for row, arc in zip(rows, factors, strict=True):
            row.append(shown(presence.get(frozenset(arc), 0.0)))
    picture = None
    if len(learned.dag.arcs) <= _MOST_ARCS_DRAWN:
        picture = html.data_url(as_svg(plot.network(learned, strengths=factors, undecided=True)))
    return Section("The network", notes, header, rows, picture)


def given_network_section(dag: Dag, factors: Mapping[Arc, float]) -> Section:
    """The same for a structure that was not learned."""
    rows = [[*arc, f"{x:z,.2f}"] for arc, x in factors.items()]
    notes = [
        "The structure was given. Width shows each arc's log Bayes factor against leaving it out, "
        "which is below 0 where the data would do without the arc."
    ]
    picture = None
    if len(dag.arcs) <= _MOST_ARCS_DRAWN:
        picture = html.data_url(as_svg(plot.network(dag, strengths=factors)))
    return Section("The network", notes, ["parent", "child", "log Bayes factor"], rows, picture)


def finding_section(finding: Finding) -> Section:
    picture = html.data_url(as_svg(finding.plot())) if finding._is_quick_to_draw() else None
    (header, rows), notes = finding._shown(), finding._notes()
    if isinstance(finding, Bootstrap):  # each arc has its Bayes factor in the first section
        kept = [i for i, name in enumerate(header) if name != "log Bayes factor"]
        header, *rows = ([row[i] for i in kept] for row in (header, *rows))
    notes += [f"The record holds all {len(rows):,} rows."] * (len(rows) > _MOST_FINDINGS)
    return Section(_TITLES[type(finding).__name__], notes, header, rows[:_MOST_FINDINGS], picture)


def _all_tables(network: Network | DynamicNetwork) -> list[Section]:
    if not isinstance(network, DynamicNetwork):
        return [*_tables(network, network.variables)]
    first = _tables(network.initial, network.initial.variables)
    return [
        *_tables(network.transition, Window(network.transition.variables).changing),
        *(each._replace(title=f"At the start: {each.title}") for each in first),
    ]


def _tables(network: Network, children: Sequence[str]) -> Iterator[Section]:
    curved = [name for name in network.without_coefficients if name in children]
    influences = Influences(network) if curved else None
    for child in children:
        if influences and child in curved:
            yield _curves(network, child, influences, child in curved[:_MOST_CURVES])
            continue
        if child not in network.tables:
            yield _coefficients(network, child)
            continue
        whole = network.table(child)
        table, parents, states = whole.values, whole.given, network.domain.states(child)
        values = table.reshape(-1, len(states))[:_MOST_TABLE_ROWS, :_MOST_TABLE_COLUMNS]
        given = itertools.product(*map(network.domain.states, parents))
        rows = [[*key, *map(shown, row)] for row, key in zip(values.tolist(), given, strict=False)]
        notes = [f"The record holds all {table.size:,} cells."] * (values.size < table.size)
        title = f"P({child} | {', '.join(parents)})" if parents else f"P({child})"
        yield Section(title, notes, [*parents, *states[:_MOST_TABLE_COLUMNS]], rows)


def _density(network: Network, child: str) -> str:
    parents = network.dag.parents(child)
    return f"p({child} | {', '.join(parents)})" if parents else f"p({child})"


def _curves(network: Network, child: str, influences: Influences, is_drawn: bool) -> Section:
    notes = [f"Its {network.families[child].kind} family has no coefficients. The record holds it."]
    picture = None
    if is_drawn:
        picture = html.data_url(as_svg(draw_dependence(network, child, influences)))
    return Section(_density(network, child), notes, [], [], picture)


def _coefficients(network: Network, child: str) -> Section:
    found, parents = network.parameters(child), network.dag.parents(child)
    rows = [
        [each.state, each.term, *("" if x is None else f"{x:.6g}" for x in each[3:])]
        for each in found[:_MOST_TABLE_ROWS]
    ]
    notes = [f"The record holds all {len(found):,} parameters."] * (len(rows) < len(found))
    for name in (child, *parents):
        if (each := network.domain.numeric.get(name)) and each.kind != "none":
            notes.append(f"{name} is on the scale of its {each.kind} transform.")
    header = ["in the parents' state", "term", "coefficient", "standard error"]
    if child not in network.domain.numeric:
        first = network.domain.states(child)[0]
        header = ["state", "term", f"log odds against {first}", "standard error"]
    return Section(_density(network, child), notes, header, rows)
