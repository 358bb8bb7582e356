"""The sentences in which an effect says how it was made, and what it rests on."""

from typing import Any

from jaxbn.causal._question import main_row
from jaxbn.core.internal import stopped_by

_MOST_NAMES_PRINTED = 20
_NO_INTERVAL = "It takes the network's parameters as true, so it has no sampling interval."


def title(found: Any) -> str:
    whom = {"all": "", "treated": ", among the treated", "overlap": ", where the groups overlap"}
    parts = [
        f"The effect of {found.treatment} on {found.outcome}",
        f" through {found.mediator} and apart from it" * bool(found.mediator),
        f", among those whom {' or '.join(found.instruments)} moves" * bool(found.instruments),
        whom[found.estimand],
        f", by {found.by}" * bool(found.by),
        f", given {', '.join(found.subgroup)}" * bool(found.subgroup),
    ]
    return "".join(parts)


def _subject(found: Any) -> str:
    return "each treatment" if len(found._treatments) > 1 else str(found.treatment)


def assumptions(found: Any) -> tuple[str, ...]:
    treatment, outcome, mediator = _subject(found), found.outcome, found.mediator
    instrument = " and ".join(found.instruments)
    if found._learned is None and not found._from_tiers:
        sentences = ["The arcs are causal, and no arc or common cause has been left out."]
    else:
        cause = instrument or treatment
        sentences = [
            f"Every common cause of {cause} and {outcome} was measured, and without error."
        ]
        if found.adjustment_set and not found._from_tiers:
            sentences.append(f"{treatment} affects none of the variables that are adjusted for.")
    if found.n_cases is None or found.method in ("ruled out", "posterior"):
        return tuple(sentences)
    if instrument:
        sentences += [
            f"{instrument} acts on {outcome} only through {treatment}.",
            f"{instrument} moves no two cases' {treatment} in opposite directions.",
        ]
    elif found.estimand != "overlap":
        whom = "treated case" if found.estimand == "treated" else "case"
        sentences.append(f"Every kind of {whom} could have had each level of {treatment}.")
    if mediator:
        sentences.append(
            f"Every common cause of {mediator} and either {treatment} or {outcome} was adjusted "
            f"for, and {treatment} affects none of them."
        )
    sentences.append(
        f"Each level of {treatment} is one well-defined action, and acts on that case alone."
    )
    if found.method == "linear formula":
        sentences.append("Each variable's mean is linear and additive in those before it.")
    if any(reason.endswith("is missing") for reason in found._left_out):
        sentences.append(f"Rows were not left out because of what {outcome} was or would be.")
    if found.n_imputed or found.n_dropouts:
        sentences.append("Whether a cell is missing depends only on cells that were seen.")
    return tuple(sentences)


def estimator(found: Any, *, in_full: bool) -> list[str]:
    """How the figures were made. A methods paragraph has it `in_full`."""
    treatment, outcome, names = found.treatment, found.outcome, found.adjustment_set
    adjusted = ", ".join(names or ()) or "nothing"
    if not in_full and len(names or ()) > _MOST_NAMES_PRINTED:
        adjusted = f"the {len(names):,} variables in adjustment_set"
    of_formula = f"No adjustment set is valid. The estimate is of {found.formula}"
    sentences = {
        "ruled out": [
            f"The structure or knowledge that was given allows no path from {treatment} to "
            f"{outcome}, so the effect is 0 by assumption."
        ],
        "exact": ["The effect was computed exactly from the network.", _NO_INTERVAL],
        "weighting": ["The effect was computed by sampling from the network.", _NO_INTERVAL],
        "posterior": ["The effect is the posterior mean, from the prior network and the cases."],
        "formula": [f"{of_formula}."],
        "linear formula": [f"{of_formula}, by linear regressions."],
        "instrument": [
            f"The estimate uses {' and '.join(found.instruments)} as an instrument, with a "
            f"first-stage F of {found.instrument_strength or 0:,.1f}, adjusted for {adjusted}."
        ],
        "adjustment": [f"The estimate is doubly robust, and adjusted for {adjusted}."]
        * (names is not None and not found.undecided),
    }[found.method]
    if in_full:
        sentences += _details(found)
    if found.unobserved:
        sentences.append(f"Declared as unobserved: {'; '.join(found.unobserved)}.")
    if found.selected:
        sentences.append(
            f"The cases were selected by {', '.join(found.selected)}, and the effect is that in a "
            "population with their mix of the variables adjusted for."
        )
    if found.method == "ruled out" and names is not None:
        sentences.append(
            f"In case the arc {treatment} -> {outcome} is missing from it, the intervals allow for "
            f"that arc, adjusted for {adjusted}."
        )
    if found.replicates:
        sentences.append(
            "The intervals allow for the choice of structure too, which was learned again from "
            f"{found.replicates:,} resamples."
        )
    if found.stop_reason != "finished":
        left = "no more resamples had finished"
        if not found.replicates:
            left = (
                "no resample had finished, so the intervals also span the estimate that adjusts "
                "for all that may come first"
            )
        sentences.append(f"{stopped_by(found.stop_reason)}: {left}.")
    return sentences


def _details(found: Any) -> list[str]:
    models = "with curves and interactions chosen by their marginal likelihood, and cross-fitted"
    if found.method == "instrument":
        return [f"The model was partially linear, {models}. The intervals are Fieller's."]
    if found.method != "adjustment":
        return []
    sentences = {
        f"The outcome and the treatment were each modelled, {models}. The g-formula was then "
        "corrected by residuals that were weighted by the inverse chance of the treatment.": True,
        "Each case was weighted by the product of its chances of the two levels (Li, Morgan and "
        "Zaslavsky 2018).": found.estimand == "overlap",
        "The direct and indirect effects are the natural ones (Pearl 2001).": found.mediator,
        f"Each subgroup of {found.by} had its own models.": found.by,
        "The curve's band holds at each dose by itself.": found.curve,
        "The intervals come from each case's influence on the estimate.": True,
    }
    return [each for each, applies in sentences.items() if applies]


def robustness(found: Any) -> list[str]:
    """How strong a hidden confounder would have to be, for the row that a sentence quotes."""
    row = found.effects[main_row([each.state for each in found.effects])]
    if found.undecided or found.method == "ruled out" or not row.difference:
        return []
    what = (
        "the effect"
        if len(found.effects) == 1
        else f"the effect for {', '.join(found._names(row))}"
    )
    cause, needs = " and ".join(found.instruments) or _subject(found), []
    if row.robustness is not None:
        interval = row.interval_robustness
        needs.append(
            f"account for {_percent(row.robustness)} of the variance that is left in both {cause} "
            f"and {found.outcome} ("
            + (
                f"{_percent(interval)} for the interval to reach 0)"
                if interval
                else "the interval holds 0 already)"
            )
        )
    if row.e_value is not None:
        needs.append(f"have a risk ratio of {row.e_value:,.2f} with each (the E-value)")
    return [
        f"To explain away {what}, a hidden confounder would have to {', or '.join(needs)}."
    ] * bool(needs)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


def rows_used(found: Any) -> list[str]:
    if found.n_cases is None:
        return []
    groups = "" if found.n_groups is None else f" in {found.n_groups:,} independent groups"
    weighted = ", with survey weights" if found._n_surveyed else ""
    text = f"There were {found._n_surveyed or found.n_cases:,.0f} cases{groups}{weighted}."
    if found.n_blocks:
        text += (
            f" Neighbouring rows depend on each other, so the intervals take "
            f"{found.n_blocks} blocks of rows as independent."
        )
    if left := found._left_out:
        text += f" Rows left out: {'; '.join(f'{n:,} ({why})' for why, n in left.items())}."
    if found.n_dropouts:
        text += (
            f" {found.n_dropouts:,} more rows lack {found.outcome}, and cases like them were "
            "weighted to stand for them."
        )
    if found.n_imputed:
        text += f" {found.n_imputed:,} missing cells were filled by multiple imputation."
    return [text]
