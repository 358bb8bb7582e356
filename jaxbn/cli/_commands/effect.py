"""Estimate the effect of a treatment on an outcome, with an interval.

  jaxbn effect cases.csv --treatment drug --outcome days --tiers "age,sex;drug;days"
  jaxbn effect cases.csv --treatment drug --outcome days --structure "age -> drug -> days <- age"
  jaxbn effect cases.csv --treatment drug --outcome days --tiers "age,sex;drug;days" --by sex
  jaxbn effect asia --treatment smoke --outcome dysp

Several treatments are set together by --treatment a,b, and a level is then written as a=1,b=0.

Without --structure the structure is learned. Say with --tiers what comes before the treatment and
what after. TABLE may also be a fitted network, whose own effect is then computed.
"""

import argparse

from jaxbn.causal import effect
from jaxbn.cli import _causal_flags as shared
from jaxbn.cli._finding_files import add_file_flags, check_files, reported, write_files
from jaxbn.cli._flags import add_flags, keywords
from jaxbn.cli._inference_flags import assignments
from jaxbn.cli._learning_flags import add_learning_flags, learning_options
from jaxbn.cli._report import Report
from jaxbn.cli._spellings import comma_separated
from jaxbn.core import Domain, InputError
from jaxbn.core.internal import options_of
from jaxbn.io.internal import as_dag
from jaxbn.trust.internal import check_page_path

_OPTIONS = [
    options_of(effect)[name] for name in ("estimand", "level", "replicates", "total_time_limit")
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_question_flags(parser, takes_several=True)
    flag = parser.add_argument
    help = "A state or dose to assess. It may be repeated. Default: all, or the upper quartile."
    flag("--treated", action="append", metavar="VALUE", help=help)
    help = "The state or dose to compare with. Default: such as no or 0, or the lower quartile."
    flag("--control", metavar="VALUE", help=help)
    help = "Only this subgroup, as in sex=f or age=40..60. It may be repeated."
    flag("--given", action="append", metavar="NAME=STATE", help=help)
    help = "Estimate it for each state of this variable, or on each side of its median."
    flag("--by", metavar="NAME", help=help)
    flag("--mediator", metavar="NAME", help="Split it into what passes through this, and the rest.")
    help = "A variable that acts on the outcome only through the treatment. It may be repeated."
    flag("--instrument", action="append", metavar="NAME", help=help)
    help = "The causal structure: a file, or arrows as in 'a -> b -> c'. Default: it is learned."
    flag("--structure", metavar="NET", help=help)
    add_flags(parser, _OPTIONS)
    help = "Write an HTML report of the effect and of the network behind it, with the methods."
    file_flag = add_file_flags(parser)
    file_flag("--write-report", metavar="PAGE", help=help)
    file_flag("--write-balance", metavar="FILE", help="Write the table of balance.")
    file_flag("--write-overlap", metavar="FILE", help="Write the picture of overlap and balance.")
    add_learning_flags(parser)


def run(args: argparse.Namespace) -> Report:
    of_overlap = argparse.Namespace(write_table=args.write_balance, plot=args.write_overlap)
    check_files(args)
    check_files(of_overlap)
    if args.write_report is not None:
        check_page_path(args.write_report)
    structure = None if args.structure is None else as_dag(args.structure)
    treatments = comma_separated(args.treatment)

    def level(text: str) -> object:
        is_joint = len(treatments) > 1 and "=" in text
        return assignments(Domain({}), comma_separated([text]), "a level") if is_joint else text

    found = effect(
        args.table,
        treatments,
        args.outcome,
        treated=args.treated and [*map(level, args.treated)],
        control=args.control and level(args.control),
        by=args.by,
        mediator=args.mediator,
        instrument=comma_separated(args.instrument or []),
        given=assignments(Domain({}), args.given, "--given"),
        structure=structure,
        unobserved=shared.unobserved(args, structure.variables if structure else ()),
        **keywords(args, _OPTIONS),
        **learning_options(args),
    )

    def write_more() -> None:
        if args.write_report is not None:
            found.to_record().report(args.write_report, effects=[found])
        if found.overlap is not None:
            write_files(of_overlap, found.overlap)
        elif args.write_balance or args.write_overlap:
            raise InputError("no cases were weighted, so there is no overlap or balance to write")

    fields = shared.public_fields(found)
    fields["assumptions"] = found.assumptions
    for name in ("effects", "gaps", "curve", "alternatives"):
        fields[name] = [row._asdict() for row in fields[name]]
    overlap = fields.pop("overlap")
    fields["balance"] = [row._asdict() for row in overlap.balance] if overlap else []
    fields["effective_cases"] = overlap and overlap.effective_cases
    return reported(args, found, fields, write_more)
