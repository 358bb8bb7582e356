"""What the other folders of jaxbn may use of `inference`. None of it is public."""

from jaxbn.inference._ancestral import Ancestral
from jaxbn.inference._answers import prediction_columns
from jaxbn.inference._engines import (
    METHODS,
    Completion,
    Method,
    MethodName,
    question_for,
    relevant_cells,
    weighted_draws,
)
from jaxbn.inference._evidence import Evidence, Observed
from jaxbn.inference._factors import Factors
from jaxbn.inference._findings import finding_in_words
from jaxbn.inference._junction_tree import JunctionTree
from jaxbn.inference._mixture import as_mixture
from jaxbn.inference._prediction import FILLS
from jaxbn.inference._pruning import Rows
from jaxbn.inference._query import posteriors
from jaxbn.inference._ranking import ROWS_SHOWN, Ranking, answer_in_words
from jaxbn.inference._sensitivity import DEFAULT_STEP, LARGEST_STEP
from jaxbn.inference._set_marginals import SetMarginals
