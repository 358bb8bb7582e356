"""The inference engines, and the choice among them."""

from jaxbn.inference._engines._blocks import Block, relevant_cells
from jaxbn.inference._engines._engine import (
    METHODS,
    Components,
    InferenceEngine,
    Marginals,
    MethodName,
    Names,
    mixed,
    widths_of,
)
from jaxbn.inference._engines._method import ENGINES, Completion, Method
from jaxbn.inference._engines._sampler import WAYS_ON
from jaxbn.inference._engines._tables import question_for
from jaxbn.inference._engines._weighting import weighted_draws
