"""A table's rows, encoded for counting and placed on one device or several."""

from jaxbn.kernels._rows._compact import CompactColumns, CompactRows
from jaxbn.kernels._rows._encoded import Cases, EncodedRows, RowArrays, StateColumns, aligned_zeros
from jaxbn.kernels._rows._placement import place_rows
from jaxbn.kernels._rows._split import BLOCK_SPECS, RowBlock, SplitRows
