"""Estimating an identified effect from the rows, with its sampling distribution."""

from jaxbn.causal._estimation._assignment import Weighing
from jaxbn.causal._estimation._by_formula import by_formula, needs_linearity
from jaxbn.causal._estimation._dropout import completed_outcomes
from jaxbn.causal._estimation._imputation import imputations
from jaxbn.causal._estimation._instrument import as_effect, covariances, strength
from jaxbn.causal._estimation._robust import doubly_robust
from jaxbn.causal._estimation._sampling import Linearised, drawn, pooled
from jaxbn.causal._estimation._serial import serial_blocks

__all__ = [
    "Linearised",
    "Weighing",
    "as_effect",
    "by_formula",
    "completed_outcomes",
    "covariances",
    "doubly_robust",
    "drawn",
    "imputations",
    "needs_linearity",
    "pooled",
    "serial_blocks",
    "strength",
]
