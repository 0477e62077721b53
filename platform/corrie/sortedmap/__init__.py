"""A versioned sorted map in the store, after lakeFS's Graveler. It knows keys and Arrow rows.

The rows lie in ranges, which are Parquet files, and a root lists the ranges of one version. A
change writes only the ranges that it touches, and a diff reads only those that differ.
"""

from corrie.sortedmap.comparing import Difference, merge
from corrie.sortedmap.map import Edit, SortedMap
from corrie.sortedmap.ranges import Range, RangeWriter, Row, drop_cache

__all__ = ["Difference", "Edit", "Range", "RangeWriter", "Row", "SortedMap", "drop_cache", "merge"]
