import math

import numpy as np
import pytest

import jaxbn as bn
from jaxbn.core import InputError
from jaxbn.plot.internal import as_svg
from jaxbn.sweep._run import _prepared


def made_up(grid, kl=lambda row: row["size"] * row["ess"] + row["repeat"], **config):
    """The results of a sweep, with `kl` in place of learning. A run fails where that is None."""
    sweep = _prepared({"gold": "asia", "repeats": 2, "grid": {"size": 1} | grid} | config)
    rows = [vars(point) | point.settings for batch in sweep.batches for point in batch]
    for row in rows:
        row |= {"kl": kl(row), "shd": 3, "status": "failed" if kl(row) is None else "ok"}
    return bn.sweep.Results(None, sweep.manifest, rows)


def maps_of(figure):
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]


def texts(artists):
    return [each.get_text() for each in artists]


def test_a_heat_map_holds_the_means_in_the_order_of_the_values():
    results = made_up({"ess": [8, 1], "eta": [2, 0]}, lambda r: r["ess"] + r["eta"] * r["repeat"])
    ax, bar = results.plot(kind="heatmap", y="kl").axes
    assert ax.collections[0].get_array().tolist() == [[1, 8], [2, 9]]
    assert texts(ax.texts) == ["1", "8", "2", "9"]
    assert [text.get_color() for text in ax.texts] == ["white", "black"] * 2
    assert (texts(ax.get_xticklabels()), texts(ax.get_yticklabels())) == (["1", "8"], ["0", "2"])
    assert (bar.get_ylim(), bar.get_ylabel()) == ((1, 9), "cross entropy (KL, nats)")


def test_other_settings_get_their_own_maps_under_one_colour_bar():
    grid = {"size": [1, 100], "ess": [1, 8], "eta": [0, 1], "label": "BDe{eta}"}
    figure = made_up(grid, gold=["asia", "child"]).plot(kind="heatmap", y="kl", panels="size")
    places = {ax.get_title(): ax.get_subplotspec().colspan.start for ax in maps_of(figure)}
    assert places == {
        f"{gold}, {size} cases": column
        for gold in ("asia", "child")
        for column, size in enumerate((1, 100))
    }
    norms = [ax.collections[0].norm for ax in maps_of(figure)]
    assert {(norm.vmin, norm.vmax) for norm in norms} == {(1.5, 800.5)}
    assert [ax.get_yscale() for ax in figure.axes[4:]] == ["log"]


def test_a_heat_map_shows_failed_infinite_and_constant_cells():
    cells = {(1, 0): None, (8, 0): math.inf, (1, 1): -10.4312, (8, 1): -10.4621}
    results = made_up({"ess": [1, 8], "eta": [0, 1]}, lambda r: cells[r["ess"], r["eta"]])
    figure = results.plot(kind="heatmap", y=["kl", "shd", "recall"])
    assert [texts(ax.texts) for ax in maps_of(figure)] == [
        ["", "∞", "-10.431", "-10.462"],
        ["", "3", "3", "3"],
        [""] * 4,
    ]
    assert "∞" in as_svg(figure)


def test_a_crowded_heat_map_has_fewer_labels_and_no_numbers():
    ax = made_up({"ess": range(1, 61), "eta": [0, 1]}).plot(kind="heatmap", y="kl").axes[0]
    assert (len(ax.texts), ax.collections[0].get_array().shape) == (0, (2, 60))
    assert 10 < len(ax.get_xticks()) < 60


def test_words_on_a_heat_map_stay_text():
    results = made_up({"ess": [1, 8], "label": ["$b$", "$a^$"]})
    svg = as_svg(results.plot("label", "kl", kind="heatmap"))
    assert svg.index(">$b$<") < svg.index(">$a^$<")


@pytest.mark.parametrize(
    ("variants", "has_heat_map"),
    [
        ([{"ess": [1, 8], "eta": [0, 1]}, {"score": "k2"}], True),
        ([{"ess": [1, 8], "eta": 1}], False),
        ([{"ess": [1, 8]}, {"score": "auto", "eta": [0, 1]}], False),
        ([{"ess": [1, 8], "eta": [0, 1], "max_parents": range(1, 40)}], False),
    ],
)
def test_the_default_plots_have_a_heat_map_if_ess_and_eta_cross(variants, has_heat_map):
    plots = made_up({}, lambda _: 1, variant=variants).config["plot"]
    assert [plot["file"] for plot in plots] == ["kl_ess.png", *["kl_ess_eta.png"] * has_heat_map]


def test_the_command_draws_a_heat_map(cli, tmp_path):
    grid = 'size = 300\ness = [1, 8]\neta = [0, 1]\nsearch = "hill-climb"'
    plot = 'kind = "heatmap"\nx = "eta"\nrows = "ess"\ny = "kl"\nfile = "map.svg"'
    (tmp_path / "c.toml").write_text(f'gold = "asia"\n[grid]\n{grid}\n[[plot]]\n{plot}')
    assert "plots/map.svg" in cli("sweep", tmp_path / "c.toml", "-o", tmp_path).out
    svg = (tmp_path / "plots" / "map.svg").read_text(encoding="utf-8")
    assert all(f">{row['kl']:.3g}<" in svg for row in bn.sweep.load(tmp_path).rows)


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        ({"x": "ess", "y": "eta"}, 'give rows = "eta"'),
        ({"rows": "etta"}, "did you mean 'eta'"),
        ({"x": "ess", "rows": "ess"}, "must be different"),
        ({"x": "ess", "rows": "eta"}, "no run has both ess and eta"),
        ({"kind": "means", "rows": "eta"}, "rows is for a heat map"),
        ({"x": "ess", "rows": "size"}, "'max_parents' make 39 heat maps"),
    ],
)
def test_a_heat_map_that_cannot_be_drawn_is_refused(plot, message):
    variants = [{"ess": [1, 8], "max_parents": range(1, 40)}, {"score": "auto", "eta": [0, 1]}]
    with pytest.raises(InputError, match=message):
        made_up({}, variant=variants, plot=[{"kind": "heatmap"} | plot])


def test_a_heat_map_needs_two_settings():
    with pytest.raises(InputError, match="two settings that vary"):
        made_up({"ess": [1, 8]}).plot(kind="heatmap")


def test_the_panels_of_a_measure_share_their_axis():
    figure = made_up({"size": [1, 100], "ess": [1, 2]}).plot("ess", ["kl", "shd"], panels="size")
    scales = [(ax.get_yscale(), *ax.get_ylim()) for ax in figure.axes]
    assert scales[0] == scales[1] != scales[2] == scales[3]
    kind, least, most = scales[0]
    assert (kind, least < 1.5, most > 200.5) == ("log", True, True)


def test_panels_that_one_scale_would_flatten_have_their_own():
    results = made_up({"size": [100, 10_000], "ess": [1, 2]}, lambda r: r["size"] + r["ess"] / 10)
    left, right = results.plot("ess", "kl", panels="size").axes
    assert 100 < min(left.get_ylim()) < max(left.get_ylim()) < 101 < 10_000 < right.get_ylim()[0]


def test_histograms_share_their_bins_and_axes():
    results = made_up({"size": [1, 100], "ess": 1})
    left, right = results.plot(kind="histogram", y="kl", panels="size").axes
    assert (left.get_xlim(), left.get_ylim()) == (right.get_xlim(), right.get_ylim())
    assert np.allclose(*([bar.get_x() for bar in ax.patches] for ax in (left, right)))
