"""Causal effects: whether the data can tell them, and how large they are."""

from jaxbn.causal._adjustment import AdjustmentSets, adjustment_sets
from jaxbn.causal._counterfactual import Counterfactual, counterfactual
from jaxbn.causal._effect import effect
from jaxbn.causal._overlap import Overlap
from jaxbn.causal._result import Effect

__all__ = [
    "AdjustmentSets",
    "Counterfactual",
    "Effect",
    "Overlap",
    "adjustment_sets",
    "counterfactual",
    "effect",
]
