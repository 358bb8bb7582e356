"""Measure `effect` on simulated designs, beside least squares and DoubleML with boosted trees.

    python experiments/benchmarks/effects.py [DESIGN ...] [--tables 100] [--no-peer] [--write]

All designs take about twelve minutes. The peer needs doubleml and lightgbm.
"""

import argparse
import logging
import time
import warnings

import numpy as np
from parts.designs import DESIGNS
from parts.pages import PAGE, markdown, rewrite
from scipy import stats

import jaxbn as bn

HEADER = [
    "Design",
    "Held",
    "Bias",
    "Width",
    "Over least squares",
    "RMSE",
    "DoubleML",
    "Seconds",
    "DoubleML",
]


def ours(study):
    earlier = [name for name in study.table if name not in ("t", "y")]
    options = {"treatment": "t", "outcome": "y", "tiers": [*filter(None, [earlier, ["t"], ["y"]])]}
    row = study.row(bn.causal.effect(study.table, **options | study.options))
    return row.difference, row.low, row.high


def least_squares_width(study):
    y, others = study.table["y"], (x for name, x in study.table.items() if name not in "ty")
    design = np.column_stack([study.table["t"], np.ones(len(y)), *others])
    freedom = len(y) - design.shape[1]
    variance = np.linalg.lstsq(design, y)[1][0] / freedom * np.linalg.inv(design.T @ design)[0, 0]
    step = study.options.get("treated", 1) - study.options.get("control", 0)
    return 2 * stats.t.ppf(0.95, freedom) * variance**0.5 * step


def double_ml(study):
    """With five folds, and trees that are small and slow to learn, which suits these sizes."""
    import doubleml
    import lightgbm
    import pandas

    trees = {"num_leaves": 8, "learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
    numbers, states = lightgbm.LGBMRegressor(**trees), lightgbm.LGBMClassifier(**trees)
    instrument = study.options.get("instrument")
    data = doubleml.DoubleMLData(pandas.DataFrame(study.table), "y", "t", z_cols=instrument)
    if study.peer == "PLR":
        model = doubleml.DoubleMLPLR(data, numbers, numbers)
    elif study.peer == "IIVM":
        model = doubleml.DoubleMLIIVM(data, numbers, states, states)
    else:
        model = doubleml.DoubleMLIRM(data, numbers, states, score=study.peer)
    return model.fit().coef[0]


def timed(function, study):
    began = time.perf_counter()
    return function(study), time.perf_counter() - began


def measured(make, args):
    """A row of the table, and the ratios of the RMSE and of the time to the peer's."""
    found, peers, widths = [], [], []
    for i in range(args.tables):
        study = make(np.random.default_rng([args.seed, i]))
        try:
            figures, seconds = timed(ours, study)
        except bn.core.InputError:
            continue
        found.append([*np.subtract(figures, study.truth), seconds])
        if study.is_linear:
            widths.append(least_squares_width(study))
        if study.peer and not args.no_peer:
            np.random.seed(i)  # noqa: NPY002  (it draws its folds so)
            estimate, seconds = timed(double_ml, study)
            peers.append([estimate - study.truth, seconds])
    errors, lows, highs, seconds = np.transpose(found)
    width, rmse = np.mean(highs - lows), np.mean(errors**2) ** 0.5
    held = f"{np.sum((lows <= 0) & (highs >= 0))} of {len(found)}"
    over = f"{width / np.mean(widths):.2f}" if widths else ""
    row = [make.__doc__, held, f"{errors.mean():z.3f}", f"{width:.3f}", over, f"{rmse:.3f}"]
    if not peers:
        return [*row, "", f"{seconds.mean():.2f}", ""], None
    peer = np.mean(np.square(peers)[:, 0]) ** 0.5, np.mean(peers, axis=0)[1]
    row += [f"{peer[0]:.3f}", f"{seconds.mean():.2f}", f"{peer[1]:.2f}"]
    return row, (rmse / peer[0], seconds.mean() / peer[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--write", action="store_true", help="rewrite the figures in the docs")
    args = parser.parse_args()
    logging.getLogger("jaxbn").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    rows, ratios = [], []
    for name in args.designs or DESIGNS:
        row, ratio = measured(DESIGNS[name], args)
        print(*row, sep=" | ", flush=True)
        rows.append(row)
        ratios += [ratio] if ratio else []
    text = markdown(HEADER, rows)
    if ratios:
        rmse, seconds = stats.gmean(ratios)
        summary = (
            f"As geometric means, the RMSE is {rmse:.2f} of DoubleML's, and the time {seconds:.2f}."
        )
        print(summary)
        text += f"\n\n{summary}"
    if args.write:
        rewrite(PAGE, "effects", text)


if __name__ == "__main__":
    main()
