"""Tables in and out: one reader for every format, the ids in them, and one writer."""

from blend.tables.attributes import Attributes as Attributes
from blend.tables.attributes import read_attributes as read_attributes
from blend.tables.batches import Batch as Batch
from blend.tables.batches import read_batches as read_batches
from blend.tables.columns import Columns as Columns
from blend.tables.id_lists import read_ids as read_ids
from blend.tables.ids import canonical_ids as canonical_ids
from blend.tables.mismatch import check_ids as check_ids
from blend.tables.plain import read_table as read_table
from blend.tables.rating_values import check_rating_values as check_rating_values
from blend.tables.ratings import RatingTable as RatingTable
from blend.tables.ratings import read_ratings as read_ratings
from blend.tables.sources import Source as Source
from blend.tables.vocabulary import Vocabulary as Vocabulary
from blend.tables.writing import write_table as write_table
