"""How well a network that is learned with no options fits real tables, beside LightGBM.

Each table is learned from its first 70%, and judged on the rest. With `--write` the result goes
into docs/benchmarks.md.
"""

import argparse
import resource
import statistics
import time

import lightgbm
import numpy as np
from parts.pages import PAGE, REFERENCE, rewrite, table
from sklearn.model_selection import StratifiedKFold, cross_val_score

import jaxbn as bn
from jaxbn.core.internal import without_notices

TABLES = ("cps", "diamonds", "hmda", "concrete", "wage", "penguins", "nmes", "bfi")
QUIET = {"verbose": -1, "n_jobs": 1}
HEAD = ["Table", "Told apart", "Impossible rows", "Error over LightGBM's", "90% intervals hold"]


def told_apart(real: bn.Dataset, sampled: bn.Dataset) -> float:
    rows = np.vstack([real.values, sampled.values])
    model = lightgbm.LGBMClassifier(n_estimators=60, **QUIET)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    is_real = np.arange(len(rows)) < len(real)
    return cross_val_score(model, rows, is_real, cv=folds, scoring="roc_auc").mean()


def impossible(whole: bn.Dataset, sampled: bn.Dataset) -> float:
    """The share of rows with a negative number in a column that has none."""
    return ((sampled.values < 0) & (whole.values >= 0).all(axis=0)).any(axis=1).mean()


def log_loss(probabilities, states) -> float:
    return -np.log(probabilities[np.arange(len(states)), states.astype(int)].clip(1e-6)).mean()


def boosted_error(train: bn.Dataset, test: bn.Dataset, name: str) -> float:
    """Of a LightGBM that stops on a fifth of its rows."""
    others, is_numeric = [v for v in train.variables if v != name], name in train.domain.numeric
    x, y, k = train.select(others).values, train.column(name), len(train) // 5
    goal = (
        {"objective": "multiclass", "num_class": len(train.domain.states(name))}
        if not is_numeric
        else {}
    )
    model = lightgbm.train(
        goal | QUIET,
        rows := lightgbm.Dataset(x[k:], y[k:]),
        500,
        [rows.create_valid(x[:k], y[:k])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    found, truth = model.predict(test.select(others).values), test.column(name)
    return np.sqrt(np.mean((found - truth) ** 2)) if is_numeric else log_loss(found, truth)


def measured(name: str, families: str, *, predicts: bool) -> list[float]:
    whole = bn.read_table(REFERENCE / "real" / f"{name}.csv.gz")
    k = int(0.7 * len(whole))
    train, test = whole.take(slice(k)), whole.take(slice(k, None))
    network = bn.learn(train, families=families).network
    samples = [bn.sample(network, len(test), seed=seed) for seed in range(3)]
    ratios, held = [], []
    for each in whole.variables if predicts else ():
        found, truth = bn.predict(network, test, each), test.column(each)
        if each in whole.domain.numeric:
            error, (low, high) = np.sqrt(np.mean((found.mean - truth) ** 2)), found.interval(0.9)
            held.append(np.mean((low <= truth) & (truth <= high)))
        else:
            error = log_loss(found.probabilities, truth)
        ratios.append(error / boosted_error(train, test, each))
    return [
        np.mean([told_apart(test, each) for each in samples]),
        np.mean([impossible(whole, each) for each in samples]),
        statistics.geometric_mean(ratios or [np.nan]),
        np.mean(held or [np.nan]),
    ]


def row(name: str, figures) -> list[str]:
    return [name, *map(format, figures, (".2f", ".1%", ".2f", ".0%"))]


def survey() -> str:
    """Run it in a new process, so that compilation counts."""
    wall, cpu = time.perf_counter(), time.process_time()
    network = bn.learn(REFERENCE / "real" / "nhanes.csv.gz").network
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{len(network.dag.arcs)} arcs in {wall:.0f} s, {cpu:.0f} CPU seconds and {peak:.1f} GiB"


def panel() -> str:
    import pandas

    whole, rows = pandas.read_csv(REFERENCE / "real" / "guns.csv.gz"), []
    for year in (1987, 1990, 1994):
        past = whole[whole.year <= year]
        network = bn.learn(past, subject="state", time="year").network
        found = pandas.DataFrame(dict(bn.temporal.forecast(network, past, 5)))
        both = found.merge(whole, on=["state", "year"])
        names = [name for name in network.transition.domain.numeric if name in whole]
        held = (both[v].between(both[f"{v}_q05"], both[f"{v}_q95"]) for v in names)
        shares = np.array([each.groupby(both.ahead).mean() for each in held])
        rows.append([str(year), *(f"{x:.0%}" for x in (*shares.mean(axis=0), shares[:, -1].min()))])
    return table(["From", "1 year", *"2345", "Worst column at 5"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--families", default="auto")
    parser.add_argument("--samples-only", action="store_true", help="leave out the predictions")
    parser.add_argument("--write", action="store_true", help="update the manual")
    parser.add_argument("--survey", action="store_true", help="only time nhanes, which has gaps")
    parser.add_argument("--panel", action="store_true", help="only forecast guns")
    args, found = parser.parse_args(), {}
    if args.survey or args.panel:
        with without_notices():
            print(text := survey() if args.survey else panel())
        if args.write and args.panel:
            rewrite(PAGE, "real panel", text)
        return
    for name in args.tables:
        with without_notices():
            found[name] = measured(name, args.families, predicts=not args.samples_only)
        print(*row(name, found[name]), flush=True)
    means = np.mean([*found.values()], axis=0)
    means[2] = statistics.geometric_mean(each[2] for each in found.values())
    text = table(HEAD, [*map(row, found, found.values()), row("Mean", means)])
    print(text)
    if args.write:
        rewrite(PAGE, "real fit", text)


if __name__ == "__main__":
    main()
