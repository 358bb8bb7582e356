"""What the other folders of jaxbn may use of `continuous`. None of it is public."""

from jaxbn.continuous._answers import (
    error_note,
    mixture_moments,
    mixture_quantiles,
    probability_error,
)
from jaxbn.continuous._choice import Chooser
from jaxbn.continuous._columns import Columns
from jaxbn.continuous._features import curves, largest_heap
from jaxbn.continuous._flexible import Neural
from jaxbn.continuous._flexible_changes import (
    first_state_term,
    with_idle_parent,
    with_levels_moved,
    with_states,
)
from jaxbn.continuous._flexible_model import FlexibleModel
from jaxbn.continuous._gaussian import LOG_ROOT_TWO_PI, Regressions
from jaxbn.continuous._gaussian_model import MOST_PARENT_STATES, GaussianModel
from jaxbn.continuous._gram_scorer import GramScorer
from jaxbn.continuous._local_model import MODELS, bic, family_rows, rivals, takes_only_tables
from jaxbn.continuous._logistic_model import LogisticModel
from jaxbn.continuous._priors import PRIOR_STRENGTHS, NumericScore
from jaxbn.continuous._ranges import bounds_of, included, number_for
from jaxbn.continuous._scale import Column, is_ordered
from jaxbn.continuous._scorer import LocalModelScorer
