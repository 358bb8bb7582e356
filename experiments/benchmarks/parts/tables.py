"""The benchmark's tables, written once in a form that every tool reads quickly.

A table's folder holds `states.tsv` (a line for each column: its name, then its states), `codes.bin`
(one byte a cell, a column at a time) and `codes.csv` (the same, for pyAgrum).
"""

import functools
import importlib.util
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv

import jaxbn as bn

HELD_OUT_ROWS = 10_000
# For the reference tables: the score of bnlearn 5.1's `tabu`, and the best score known.
KNOWN_SCORES = {
    "insurance_10k": (-132991.09, -132754.29),
    "alarm_10k": (-106109.33, -105650.85),
    "hailfinder_10k": (-497484.83, -497412.40),
    "hepar2_10k": (-326496.51, -326196.61),
    "win95pts_10k": (-91879.29, -91543.67),
    "andes_10k": (-933782.32, -932454.05),
    "pigs_10k": (-3317537.97, -3317272.77),
    "nltcs": (-98720.80, -98402.52),
    "baudio": (-614092.28, -612144.22),
    "accidents": (-348942.84, -346955.94),
    "dna": (-129968.62, -129728.47),
}


@dataclass(frozen=True)
class Table:
    """Read from `source` if there is one, and otherwise sampled from `network`."""

    name: str
    work: Path
    network: Path | str | None = None
    source: Path | None = None
    rows: int = 10_000
    score: str = "bdeu"
    for_speed: bool = False
    for_quality: bool = True
    with_time_limit: bool = True

    @property
    def known_scores(self) -> tuple[float | None, float | None]:
        return KNOWN_SCORES[self.name] if self.source else (None, None)

    @functools.cached_property
    def gold(self) -> bn.Network | None:
        if isinstance(self.network, str):
            return bn.example(self.network)
        return None if self.network is None else bn.load(self.network)

    @functools.cached_property
    def data(self) -> bn.Dataset:
        """With only the states that occur, and no constant column, which bnlearn refuses."""
        if self.source:
            data = bn.read_table(self.source, no_header=self.network is None)
        else:
            data = bn.sample(self.gold, self.rows, seed=0)
            data = data.select(np.random.default_rng(0).permutation(data.variables).tolist())
        seen = {
            name: np.array(data.domain.states(name))[np.bincount(column).nonzero()].tolist()
            for name, column in zip(data.variables, data.codes.T, strict=True)
        }
        return data.align(bn.Domain({name: each for name, each in seen.items() if len(each) > 1}))

    @functools.cached_property
    def held_out(self) -> bn.Dataset:
        return bn.sample(self.gold, HELD_OUT_ROWS, seed=1).select(self.data.variables)

    def written(self) -> Path:
        folder = self.work / "tables" / self.name
        if not (folder / "states.tsv").exists():
            folder.mkdir(parents=True, exist_ok=True)
            names, columns = self.data.variables, self.data.codes.T.astype(np.int8)
            columns.tofile(folder / "codes.bin")
            pyarrow.csv.write_csv(pyarrow.table(list(columns), names), folder / "codes.csv")
            lines = ["\t".join((name, *self.data.domain.states(name))) + "\n" for name in names]
            (folder / "states.tsv").write_text("".join(lines), encoding="utf-8")
        return folder


def all_tables(work: Path, reference: Path | None) -> list[Table]:
    if reference is None:
        names = ("insurance", "alarm", "child")
        tables = [Table(f"{name}_10k", work, name, for_speed=True) for name in names]
    else:
        tables = [_reference_table(name, work, reference) for name in KNOWN_SCORES]
    for name, rows in {"alarm_100k": 100_000, "alarm_1m": 1_000_000}.items():
        tables.append(Table(name, work, "alarm", rows=rows, for_speed=True, for_quality=False))
    tables.append(Table("alarm_300", work, "alarm", rows=300, with_time_limit=False))
    if pgmpy := importlib.util.find_spec("pgmpy"):
        barley = Path(pgmpy.origin).parent / "utils" / "example_models" / "barley.bif.gz"
        if barley.exists():
            tables.append(Table("barley_5k", work, barley, rows=5000, with_time_limit=False))
    return tables


def quick_tables(work: Path) -> list[Table]:
    return [
        Table("asia_1k", work, "asia", rows=1000, for_speed=True),
        Table("child_500", work, "child", rows=500, score="bic"),
    ]


def prior_for(table: Table) -> Path:
    """The table's own network with noise η = 2."""
    path = table.written() / "noisy_prior.json"
    if not path.exists():
        bn.save(bn.evaluation.noisy_prior(table.gold, 2), path)
    return path


def _reference_table(name: str, work: Path, reference: Path) -> Table:
    if not name.endswith("_10k"):
        return Table(name, work, source=reference / "tables" / f"{name}.train.data.gz", score="bic")
    network = reference / "networks" / f"{name.removesuffix('_10k')}.bif"
    return Table(name, work, network, reference / "tables" / f"{name}.csv.gz", for_speed=True)
