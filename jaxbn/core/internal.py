"""What the other folders of jaxbn may use of `core`. None of it is public."""

from jaxbn.core._arrays import (
    Bools,
    Floats,
    Ints,
    frozen,
    joint_states,
    namespace_of,
    number_rows,
    ranges,
)
from jaxbn.core._atomic import PathLike, check_writable, real_path, replacing, same_file, write_text
from jaxbn.core._bitsets import bits, flags, mask_of, reachable
from jaxbn.core._blas import one_blas_thread
from jaxbn.core._bulk import BulkReader, Reading, Subsets
from jaxbn.core._categorical import (
    LEAST_DRAWN_PROBABILITY,
    MAX_TABLE_AXES,
    MAX_TABLE_CELLS,
    ROUNDING_BELOW_ZERO,
    ROW_SUM_TOLERANCE,
    Categorical,
    checked_array,
    dirichlet,
    normalised,
    table_shape,
)
from jaxbn.core._conditional import FAMILIES, Cells, Conditional, Latent, Parameter, check_shapes
from jaxbn.core._dag import Arc, ArcList, Diagram, labelled_arcs
from jaxbn.core._dataset import LARGEST_VALUE, MISSING, Groups, WeightKind, code_type, survey_scaled
from jaxbn.core._display import Displayable
from jaxbn.core._domain import distinct_labels, label, only_discrete
from jaxbn.core._dynamic import (
    DynamicNetwork,
    Timing,
    cpdag_in_time,
    into_the_present,
    repeated_in_the_past,
    slices_text,
    with_the_same_lags,
)
from jaxbn.core._elimination import MOST_CELLS, Scope, elimination_order, quick_cells, too_dense
from jaxbn.core._engine import Engine, Kernel
from jaxbn.core._equivalence import check_same_variables
from jaxbn.core._errors import (
    catching_warnings,
    check_integer,
    check_positive,
    each_notice_once,
    is_traced,
    listed,
    notify,
    unknown,
    warn,
    without_notices,
)
from jaxbn.core._graph_text import NotationError, is_notation, parse_notation
from jaxbn.core._lags import Lag, Window
from jaxbn.core._many_states import check_state_counts
from jaxbn.core._mixture import Mixture
from jaxbn.core._named_device import named_device, on_device, using_device
from jaxbn.core._neighbours import (
    SETS_PER_VARIABLE,
    SLOT_BITS,
    SLOTS,
    LocalFamilies,
    NeighbourReader,
    slot_flags,
)
from jaxbn.core._network import structure_of
from jaxbn.core._notations import over, parse_columns
from jaxbn.core._optional import optional_import
from jaxbn.core._options import (
    Count,
    Fraction,
    Option,
    Options,
    Positive,
    PositiveCount,
    documents,
    options_of,
    split_off,
    takes,
)
from jaxbn.core._orientation import (
    Masks,
    class_key,
    complete,
    extension,
    meek_closure,
    skeleton,
    topological_order,
    transposed,
)
from jaxbn.core._pdag import arc_masks, named_arcs
from jaxbn.core._progress import progress_bar
from jaxbn.core._registry import Registry
from jaxbn.core._scorer import AFFORDABLE_SECONDS, QUICK_SECONDS, Family
from jaxbn.core._stopping import (
    SECONDS_TO_FINISH,
    Ending,
    Job,
    check_deadline,
    deadline_after,
    is_time_up,
    stoppable,
    stopped_by,
)
from jaxbn.core._text import aligned, structure_text
from jaxbn.core._transform import TRANSFORMS, Transform, along_line, rank_transform
from jaxbn.core._user_cache import user_cache
