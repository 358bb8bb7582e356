"""What a sweep found, read from its folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxbn.core import Dag, FormatError, InputError
from jaxbn.core.internal import PathLike, optional_import
from jaxbn.sweep._columns import Row
from jaxbn.sweep._folder import read_batches, read_manifest
from jaxbn.sweep._grid import shown
from jaxbn.sweep._plot_choice import checked_plot, measures_named
from jaxbn.sweep._summary import grouped, mean_and_deviation, succeeded, values_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def load(folder: PathLike) -> "Results":
    """Open a sweep's folder. If the sweep is unfinished, the result has the runs made so far.

    Example:
        >>> load("results/figure6").to_pandas()  # doctest: +SKIP
    """
    path = Path(folder).expanduser()
    manifest = read_manifest(path)
    stored = [row for rows in read_batches(path, manifest).values() for row in rows]
    try:
        return Results(path, manifest, stored)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise FormatError(f"the runs in {path} are damaged: {error!r}") from None


class Results:
    """A sweep's rows, and what they were made with. `run` and `load` return one.

    Attributes:
        folder: The folder that holds the results.
        rows: A dictionary for each run, in order, with None where a column does not apply.
        config: The config, with its defaults filled in.
        versions: The versions of jaxbn, JAX, NumPy and Python with which the sweep began.
        n_runs: How many runs the config has. `len(results)` is how many have been made.
        n_reused: How many runs `run` took from the folder and did not repeat. None from `load`.
        stop_reason: How `run` ended: "finished", "time_limit" or "interrupted". None from `load`.
    """

    def __init__(self, folder: Path, manifest: dict[str, Any], stored: list[Row]) -> None:
        self.folder = folder
        self.stop_reason: str | None = None
        self.n_reused: int | None = None
        self.config: dict[str, Any] = manifest["config"]
        self.versions: dict[str, str] = manifest["versions"]
        self.n_runs: int = manifest["n_runs"]
        self._columns: dict[str, str] = manifest["columns"]
        self._settings: list[str] = manifest["settings"]
        self._variables = manifest["variables"]
        self._stored = {row["run"]: row for row in sorted(stored, key=lambda row: row["run"])}
        self.rows: list[Row] = [
            {name: _typed(row.get(name), kind) for name, kind in self._columns.items()}
            for row in self._stored.values()
        ]

    @property
    def failed(self) -> list[Row]:
        """The rows of the runs that failed. Each has its `error`."""
        return [row for row in self.rows if row["status"] != "ok"]

    @property
    def devices(self) -> list[str]:
        """The devices on which the runs were computed."""
        return sorted({row["device"] for row in self.rows} - {None})

    def dag(self, run: int) -> Dag:
        """The best structure that a run found."""
        if "arcs" not in self._stored.get(run, {}):
            raise InputError(f"there is no structure for run {run!r}")
        row = self._stored[run]
        variables = self._variables[row["gold"]] if "gold" in self._settings else self._variables
        return Dag(variables, row["arcs"])

    def summary(self, measures: str | Sequence[str] | None = None) -> list[Row]:
        """Average the successful runs of each combination of settings over repeats, folds and
        trials.

        Args:
            measures: One or more measures. Default: those that `plot` draws by default.

        Returns:
            A row for each combination. It holds the settings, the number of runs `n`, each
            measure's mean, and its sample standard deviation as `NAME_sd`.
        """
        names = measures_named(measures, self._columns)
        summaries = []
        for key, rows in grouped(succeeded(self.rows), self._settings).items():
            summary = dict(zip(self._settings, key, strict=True)) | {"n": len(rows)}
            for name in names:
                summary[name], summary[f"{name}_sd"] = mean_and_deviation(values_in(rows, name))
            summaries.append(summary)
        return summaries

    def plot(
        self,
        x: str | None = None,
        y: str | Sequence[str] | None = None,
        *,
        panels: str | None = None,
        kind: str = "means",
        rows: str | None = None,
    ) -> "Figure":
        """Draw measures against a setting, with a series for each choice of the other settings.

        The panels of one measure share their scale, unless that would flatten them all.

        Args:
            x: The setting on the x axis. Default: the first setting that varies, trying `ess`,
                `size` and `eta` first.
            y: One or more measures. Default: `kl` and `structural_difference`, or with a table
                `log_likelihood` and `n_arcs`.
            panels: A setting that gets a panel for each of its values.
            kind: "means" draws means with error bars of one standard error. "histogram" draws the
                distribution of each measure, and takes no `x`. "heatmap" draws means as colours
                over `x` and `rows`, with a panel for each choice of the other settings.
            rows: The setting on a heat map's vertical axis. Default: `eta` if it varies, and
                otherwise the next setting that does.
        """
        from jaxbn.sweep._plots import draw

        if not succeeded(self.rows):
            raise InputError("no run has succeeded, so there is nothing to plot")
        given = {"x": x, "y": y, "rows": rows, "panels": panels, "kind": kind}
        plot = checked_plot(given, self._settings, self.rows, self._columns)
        return draw(self.rows, self._settings, plot, self.config["title"])

    def to_arrow(self) -> Any:
        """The rows as a pyarrow Table, as in results.parquet."""
        import pyarrow as pa

        return pa.Table.from_pylist(self.rows, pa.schema(list(self._columns.items())))

    def to_pandas(self) -> Any:
        """The rows as a pandas DataFrame."""
        optional_import("pandas")
        return self.to_arrow().to_pandas()

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        failed = f", {len(self.failed)} failed" if self.failed else ""
        reused = f", {self.n_reused:,} reused" if self.n_reused else ""
        return (
            f"<Results of {len(self):,} of {self.n_runs:,} runs{reused}{failed}, in {self.folder}>"
        )


def _typed(value: Any, kind: str) -> Any:
    if value is None or kind in ("int64", "bool"):
        return value
    if kind == "float64":
        return float(value)  # infinities are stored as text
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else shown(value)
