"""What the commands of `jaxbn.causal` share: their flags, and their JSON fields."""

import argparse
import dataclasses
from collections.abc import Container
from typing import Any

from jaxbn.cli._spellings import comma_separated


def add_question_flags(parser: argparse.ArgumentParser, *, takes_several: bool = False) -> None:
    flag = parser.add_argument
    help = "The variable that would be changed." + " It may be repeated." * takes_several
    action = "append" if takes_several else "store"
    flag("--treatment", action=action, required=True, metavar="NAME", help=help)
    flag("--outcome", required=True, metavar="NAME", help="The variable that it may affect.")
    help = "A variable of the structure that was not measured, or two with an unmeasured cause."
    flag("--unobserved", action="append", metavar="NAME|A:B", help=help)


def unobserved(args: argparse.Namespace, variables: Container[str]) -> list[Any]:
    """The names and the pairs. `variables` show which colons are part of a name."""
    items = comma_separated(args.unobserved or [])
    return [each if each in variables else [*map(str.strip, each.split(":"))] for each in items]


def public_fields(found: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(found))
    return {name: getattr(found, name) for name in names if not name.startswith("_")}
