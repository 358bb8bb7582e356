"""Fill a table's missing cells from a network.

The output has the table's own columns, filled, then any of the network's variables that it lacked.
"""

import argparse
from typing import Any

import numpy as np

from jaxbn.cli import _inference_flags as shared
from jaxbn.cli._report import Report
from jaxbn.cli._table_flags import add_table_argument, add_table_flags
from jaxbn.core import Dataset, InputError
from jaxbn.inference import Imputation, impute
from jaxbn.inference.internal import FILLS
from jaxbn.io import write_table
from jaxbn.io.internal import as_model, code_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_network_argument(parser)
    add_table_argument(parser)
    flag = parser.add_argument
    flag("-o", "--output", required=True, metavar="TABLE", help="The file to write.")
    fills = (
        "Fill in each row's most probable completion (the default), each cell's own most probable "
        "state, or a draw from the row's posterior."
    )
    flag("--fill", choices=FILLS, help=fills)
    copies = "Draw so many copies of the table, numbered in a column called imputation."
    flag("--copies", type=int, default=1, metavar="N", help=copies)
    probabilities = "Add a column P(NAME) with each filled cell's probability."
    flag("--probabilities", action="store_true", help=probabilities)
    shared.add_method_flags(parser, " of a row")
    add_table_flags(parser)
    parser.set_defaults(extends_table=True)


def run(args: argparse.Namespace) -> Report:
    import pyarrow as pa

    if args.probabilities and args.copies > 1:
        raise InputError("--probabilities is for one copy, so leave out --copies")
    network = as_model(args.network)
    table, options = shared.table_to_extend(args, network.domain)
    cases = code_table(table, options)
    found = impute(
        network, cases, fill=args.fill, copies=args.copies, **shared.method_options(args)
    )

    parts = []
    for number, data in enumerate(found.copies, 1):
        columns, added = shared.typed_columns(table, options), {}
        _fill(columns, found, data)
        for i in np.flatnonzero(found.filled.any(axis=0)) if args.probabilities else ():
            if (name := network.variables[i]) not in data.domain.numeric:
                added[f"P({name})"] = pa.array(found.probabilities[:, i], mask=~found.filled[:, i])
        added |= {"imputation": pa.array(np.full(len(data), number))} if args.copies > 1 else {}
        parts.append(pa.table(shared.with_new_columns(columns, added)))
    write_table(pa.concat_tables(parts), args.output)

    n_filled = int(found.filled.sum())
    text = f"Wrote {args.output}: {n_filled:,} cells filled in {len(cases):,} rows"
    text += f", in each of {args.copies} copies." if args.copies > 1 else "."
    if found.approximate:
        text += "\nApproximate: likelihood weighting."
    fields = {"output": args.output, "n_rows": len(cases), "n_filled": n_filled}
    return Report(text, fields | {"approximate": found.approximate})


def _fill(columns: dict[str, Any], found: Imputation, data: Dataset) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    for i in np.flatnonzero(found.filled.any(axis=0)):
        name = data.variables[i]
        if name in data.domain.numeric:
            # The whole column is written anew, so that it has one type and one decimal mark.
            columns[name] = pa.array(data.column(name), from_pandas=True)
            continue
        labels = shared.arrow_column(data.domain.states(name), data.select([name]).codes[:, 0])
        # Cells that were seen stay as typed: a number is not replaced by its bin.
        typed = columns[name].cast(pa.string()) if name in columns else labels
        columns[name] = pc.if_else(found.filled[:, i], labels, typed)
