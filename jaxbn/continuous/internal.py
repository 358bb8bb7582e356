"""What the other folders of jaxbn may use of `continuous`. None of it is public."""

from jaxbn.continuous._answers import mixture_moments
from jaxbn.continuous._cases import (
    Completion,
    completion,
    drawn_cases,
    evidence_in,
    in_own_units,
    log_densities,
    log_slopes,
)
from jaxbn.continuous._columns import Columns
from jaxbn.continuous._families import AnyFamily
from jaxbn.continuous._linear import LinearFamilies
from jaxbn.continuous._logistic import LogisticFamilies
from jaxbn.continuous._posterior import Block, Evidence, Sampling, posteriors
from jaxbn.continuous._priors import NumericScore
from jaxbn.continuous._scorer import MixedScorer, describe_parts
from jaxbn.continuous._table import (
    LARGEST_VALUE,
    as_values,
    domain_of,
    numeric_in,
    only_discrete,
    with_ranks_among,
    with_transforms,
)
from jaxbn.continuous._transforms import TRANSFORMS, rank_transform
