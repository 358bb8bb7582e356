"""What the other folders of jaxbn may use of `trust`. None of it is public."""

from jaxbn.trust._bootstrap import bootstrap_with
from jaxbn.trust._cross_validation import cross_validate_with, model_of
from jaxbn.trust._finding import Finding
from jaxbn.trust._fixed import fixed_recipe, recipe_for
from jaxbn.trust._folds import Folds, Split
from jaxbn.trust._independences import independence_tests_with
from jaxbn.trust._interval import structures_from, within
from jaxbn.trust._interval_query import IntervalQuery
from jaxbn.trust._over_time import Cases, as_rows, read_cases
from jaxbn.trust._page import check_page_path
from jaxbn.trust._relearning import can_share, learn_to_the_end, learn_together
from jaxbn.trust._resampling import check_groups, count_groups, interval_tail, replicate_weights
from jaxbn.trust._sensitivity import scores_on_grid, sensitivity_with
