"""What the commands that use a network share: their flags, and adding columns to a table."""

import argparse
from collections.abc import Iterable
from typing import Any

from jaxbn.cli._table_flags import table_options
from jaxbn.core import Domain, InputError
from jaxbn.inference.internal import METHODS
from jaxbn.io.internal import (
    Cells,
    RawTable,
    TableOptions,
    check_table_path,
    read_raw,
    with_decimal_point,
)


def add_network_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NET", help="A network file, or an example's name.")


def add_do_flag(parser: argparse.ArgumentParser) -> None:
    help = "Set a variable by intervention. It may be repeated."
    parser.add_argument("--do", action="append", metavar="NAME=STATE", help=help)


def add_evidence_flags(parser: argparse.ArgumentParser) -> None:
    help = "A state that was observed. It may be repeated."
    parser.add_argument("--given", action="append", metavar="NAME=STATE", help=help)
    add_do_flag(parser)


def add_soft_flag(parser: argparse.ArgumentParser) -> None:
    help = "Soft evidence: a likelihood for each of a variable's states, in the network's order."
    parser.add_argument("--soft", action="append", metavar="NAME=X,Y", help=help)


def query_options(args: argparse.Namespace, domain: Domain) -> dict[str, Any]:
    """The keywords of `query`, from the flags for evidence, soft evidence and the method."""
    options = method_options(args)
    options["given"], options["do"] = evidence(args, domain)
    soft = assignments(domain, args.soft, "--soft")
    return options | {"soft": {name: numbers.split(",") for name, numbers in soft.items()}}


def evidence(args: argparse.Namespace, domain: Domain) -> tuple[dict[str, str], dict[str, str]]:
    """The values of `given` and `do`, from their flags."""
    return assignments(domain, args.given, "--given"), assignments(domain, args.do, "--do")


def add_method_flags(parser: argparse.ArgumentParser, each: str = "") -> None:
    flag = parser.add_argument_group("inference").add_argument
    methods = "Exact inference, or an estimate by likelihood weighting. Default: exact if it fits."
    flag("--method", choices=METHODS, help=methods)
    flag(
        "--draws",
        type=int,
        metavar="N",
        help=f"Draws for an estimate{each}. Default: as many as make its standard error small.",
    )
    flag("--seed", type=int, metavar="N", help="The seed of any random draws. Default: 0.")
    flag("--device", choices=["cpu", "gpu"], help="Where to compute. Default: by the table's size.")


def method_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for the method flags that were given."""
    if args.method == "exact" and args.draws is not None:
        raise InputError("--draws does not apply to --method exact")
    given = {keyword: getattr(args, keyword) for keyword in ("method", "draws", "seed", "device")}
    return {keyword: value for keyword, value in given.items() if value is not None}


def ranged(domain: Domain, text: str) -> tuple[str, str] | None:
    """A numeric variable and what follows it, in text such as `age>=60` or `age=40..50`."""
    cuts = (i for i, mark in enumerate(text) if mark in "<>=" and text[:i] in domain.numeric)
    cut = max(cuts, default=None)
    return None if cut is None else (text[:cut], text[cut:].removeprefix("="))


def assignments(domain: Domain, texts: Iterable[str] | None, flag: str) -> dict[str, str]:
    """`NAME=VALUE` arguments as a dictionary. Either side may itself hold an equals sign."""
    found: dict[str, str] = {}
    for text in texts or ():
        if "=" not in text and not ranged(domain, text):
            raise InputError(f"{flag} needs a variable, an equals sign and a value, not {text!r}")
        cuts = [i for i, character in enumerate(text) if character == "="] or [0]
        cut = next((i for i in cuts if text[:i] in domain), cuts[0])
        name, value = ranged(domain, text) or (text[:cut], text[cut + 1 :])
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name!r} both {found[name]!r} and {value!r}")
    return found


def schedules(domain: Domain, texts: Iterable[str] | None) -> dict[str, Any]:
    """`--do` for a dynamic network, where `X=a,,b` gives a value for each step, or none."""
    found: dict[str, Any] = assignments(domain, texts, "--do")
    for name, text in found.items():
        if "," in text and (name in domain.numeric or text not in domain.states(name)):
            found[name] = [each.strip() or None for each in text.split(",")]
    return found


def table_to_extend(args: argparse.Namespace, domain: Domain) -> tuple[RawTable, TableOptions]:
    """The table as its file holds it, and the options that code every row of it in `domain`."""
    check_table_path(args.output)
    if args.drop_incomplete:
        raise InputError("--drop-incomplete does not apply: every row is written back")
    options = TableOptions(domain=domain, allow_absent=True, **table_options(args))
    return read_raw(args.table, options), options


def typed_columns(table: RawTable, options: TableOptions) -> dict[str, Any]:
    """Every column as an Arrow array, so that identifiers and notes reach the output.

    The new numbers have a decimal point, so the table's own get one too.
    """
    columns = {}
    for name in table.columns:
        cells = Cells(table, name, options)
        values = cells.raw.values
        if cells.kind == "U" and cells.holds_numbers and cells.numerals.decimal == ",":
            pairs = zip(values, cells.numerals.is_numeral, strict=True)
            values = [
                with_decimal_point(text) if is_numeral else text for text, is_numeral in pairs
            ]
        columns[name] = arrow_column(values, cells.raw.codes)
    return columns


def arrow_column(values: Any, codes: Any) -> Any:
    """The values that the codes pick, and a null for -1."""
    import pyarrow as pa

    choices = pa.array(values) if len(values) else pa.array([], pa.string())
    return choices.take(pa.array(codes, mask=codes < 0))


def with_new_columns(columns: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The table's columns followed by the new ones. A name that is in both is refused."""
    for name in new.keys() & columns.keys():
        raise InputError(f"the table already has a column {name!r}, which the output needs")
    return columns | new
