"""Writing a finding's table and picture, for the commands of `trust` and `causal`."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

from jaxbn import plot
from jaxbn.cli._report import NOT_ALL_WRITTEN, Report
from jaxbn.core import JaxbnError
from jaxbn.core.internal import progress_bar
from jaxbn.io.internal import check_table_path
from jaxbn.plot.internal import picture_format
from jaxbn.trust.internal import Finding


def add_file_flags(parser: argparse.ArgumentParser) -> Callable[..., object]:
    """Add the flags for the table and the picture, and return what adds more to their group."""
    flag = parser.add_argument_group("files").add_argument
    flag("--write-table", metavar="FILE", help="Write the table as CSV, TSV, Parquet or Excel.")
    flag("--plot", metavar="FILE", help="Write the picture as SVG, PNG or PDF.")
    return flag


def check_files(args: argparse.Namespace) -> None:
    """Refuse a file that could not be written, before any long work."""
    if args.write_table is not None:
        check_table_path(args.write_table)
    if args.plot is not None:
        picture_format(args.plot)


def write_files(args: argparse.Namespace, found: Finding) -> None:
    if args.write_table is not None:
        found.write_table(args.write_table)
    if args.plot is not None:
        plot.save(found.plot(), args.plot)


def reported(
    args: argparse.Namespace,
    found: Finding,
    fields: Mapping[str, Any],
    write_more: Callable[[], None] = lambda: None,
    *,
    progress: bool | None = False,
) -> Report:
    """Write the files that were asked for. If one fails, the result is still printed."""
    try:
        with progress_bar("writing", show=progress):
            write_files(args, found)
            write_more()
    except JaxbnError as error:
        return Report(repr(found), fields, error=error)
    except KeyboardInterrupt:
        return Report(repr(found), fields, error=JaxbnError(NOT_ALL_WRITTEN))
    return Report(repr(found), fields)
