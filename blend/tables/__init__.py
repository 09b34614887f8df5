"""Tables in and out: one reader for every format, the ids in them, and one writer."""

from blend.tables.attributes import Attributes, read_attributes
from blend.tables.batches import Batch, read_batches
from blend.tables.columns import Columns
from blend.tables.ids import canonical_ids
from blend.tables.mismatch import check_ids
from blend.tables.plain import read_ids, read_table
from blend.tables.rating_values import check_rating_values
from blend.tables.ratings import RatingTable, read_ratings
from blend.tables.sources import Source
from blend.tables.vocabulary import Vocabulary
from blend.tables.writing import write_table

__all__ = [
    "Attributes",
    "Batch",
    "Columns",
    "RatingTable",
    "Source",
    "Vocabulary",
    "canonical_ids",
    "check_ids",
    "check_rating_values",
    "read_attributes",
    "read_batches",
    "read_ids",
    "read_ratings",
    "read_table",
    "write_table",
]
