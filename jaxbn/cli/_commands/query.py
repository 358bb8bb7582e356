"""Ask a network for the probabilities of variables, given evidence.

  jaxbn query alarm HYPOVOLEMIA --given BP=LOW --given CVP=HIGH
  jaxbn query asia lung bronc --joint --do smoke=no --soft xray=0.8,0.2
  jaxbn query asia --most-probable --given dysp=yes

With no VARIABLE, every variable is shown. A numeric one is shown by its mean, sd and quantiles, and
is given as a number or as a range: --given age=40, age=40..50, age=..50 or 'age>40'. A
VARIABLE with a range, such as 'age>=60', gives the probability of that range.
"""

import argparse
import math
from typing import Any

import numpy as np

from jaxbn.cli import _inference_flags as shared
from jaxbn.cli._numeric import posterior_rows
from jaxbn.cli._report import Report
from jaxbn.continuous import JointPosterior
from jaxbn.continuous.internal import probability_error
from jaxbn.core import InputError, Network
from jaxbn.core.internal import aligned
from jaxbn.inference import Mixture, Posterior, marginals, most_probable_explanation, query
from jaxbn.io.internal import as_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_network_argument(parser)
    flag = parser.add_argument
    flag("variables", nargs="*", metavar="VARIABLE", help="The variables to show. Default: all.")
    shared.add_evidence_flags(parser)
    shared.add_soft_flag(parser)
    kind = parser.add_mutually_exclusive_group().add_argument
    kind("--joint", action="store_true", help="Show the variables' joint distribution.")
    explanation = "Show the jointly most probable states of the variables that were not observed."
    kind("--most-probable", action="store_true", help=explanation)
    shared.add_method_flags(parser)


def run(args: argparse.Namespace) -> Report:
    network = as_model(args.network)
    options = shared.query_options(args, network.domain)
    if args.most_probable:
        return _explanation(network, args, options)
    variables, domain = list(dict.fromkeys(args.variables)) or network.variables, network.domain
    ranges = {x: each for x in variables if x not in domain and (each := shared.ranged(domain, x))}
    if ranges and (args.joint or len(ranges) < len(variables)):
        raise InputError("ask about ranges by themselves, without --joint or a whole variable")
    if ranges:
        return _ranges(network, ranges, options)
    if args.joint:
        joint = query(network, variables, **options)
        if isinstance(joint, Posterior):
            return _joint(joint)
        if isinstance(joint, JointPosterior):
            posterior = {name: joint[name].to_dict() for name in variables}
            fields = {"posterior": posterior, "joint": joint.to_dict()}
            return _report(joint.as_text(), joint, fields, joint.standard_error)
    found = marginals(network, variables, **options)
    posterior = {name: each.to_dict() for name, each in found.items()}
    rows = [
        ("" if k else name, *row)
        for name, each in found.items()
        for k, row in enumerate(posterior_rows(each))
    ]
    has_numbers = not all(isinstance(each, Posterior) for each in found.values())
    table = [
        ("variable", *(("figure", "value") if has_numbers else ("state", "probability"))),
        *rows,
    ]
    roughest = min(found.values(), key=lambda each: each.effective_draws or math.inf)
    errors = {name: each.standard_error for name, each in found.items()}
    return _report(aligned(table), roughest, {"posterior": posterior}, errors)


def _ranges(
    network: Network | Mixture, ranges: dict[str, tuple[str, str]], options: dict[str, Any]
) -> Report:
    found = marginals(network, [*dict.fromkeys(name for name, _ in ranges.values())], **options)
    chances, errors = {}, {}
    for text, (name, within) in ranges.items():
        chances[text], draws = found[name].probability(within), found[name].effective_draws
        errors[text] = float(probability_error(np.array(chances[text]), draws or math.inf))
    table = [("range", "probability"), *((text, f"{p:.6g}") for text, p in chances.items())]
    roughest = min(found.values(), key=lambda each: each.effective_draws or math.inf)
    return _report(aligned(table), roughest, {"probability": chances}, errors)


def _joint(found: Posterior) -> Report:
    names = found.variables
    cells = {key if len(names) > 1 else (key,): p for key, p in found.to_dict().items()}
    posterior = {name: dict.fromkeys(found.domain.states(name), 0.0) for name in names}
    for states, p in cells.items():
        for name, state in zip(names, states, strict=True):
            posterior[name][state] += p
    joint = [
        {"states": dict(zip(names, states, strict=True)), "probability": p}
        for states, p in cells.items()
    ]
    table = [(*names, "probability"), *((*states, f"{p:.6g}") for states, p in cells.items())]
    errors = {", ".join(names): found.standard_error}
    return _report(aligned(table), found, {"posterior": posterior, "joint": joint}, errors)


def _report(table: str, found: Any, fields: dict[str, Any], errors: dict[str, float]) -> Report:
    lines = [table]
    if found.log_evidence:
        lines.append(f"\nln p(evidence) = {found.log_evidence:.6f}")
    if found.approximate:
        lines.append(
            f"\nApproximate: likelihood weighting, {found.effective_draws:,.0f} effective draws."
        )
        rows = [(name, f"{error:.2g}") for name, error in errors.items() if error]
        lines.append(aligned([("variable", "standard error"), *rows]))
    fields = fields | {"standard_error": errors}
    facts = {"log_evidence": found.log_evidence, "approximate": found.approximate}
    return Report("\n".join(lines), fields | facts | {"effective_draws": found.effective_draws})


def _explanation(
    network: Network | Mixture, args: argparse.Namespace, options: dict[str, Any]
) -> Report:
    if args.variables or args.method == "weighting" or args.draws is not None:
        raise InputError(
            "--most-probable is exact and covers every variable: it takes no VARIABLE, --draws "
            "or --method weighting"
        )
    kept = {key: value for key, value in options.items() if key not in ("method", "seed")}
    found = most_probable_explanation(network, **kept)
    return Report(
        f"{aligned([('variable', 'state'), *found.states.items()])}\n\n"
        f"p(these states | evidence) = {found.probability:.6g}\n"
        f"ln p(evidence) = {found.log_evidence:.6f}",
        {
            "most_probable": found.states,
            "log_probability": found.log_probability,
            "log_evidence": found.log_evidence,
        },
    )
