"""Shorthands for the tests of tables."""

from base_models import NO_TIME
from blend.tables import Columns, read_ratings


def saved(folder, content, name="ratings.txt"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def rows_of(source, **options):
    """The (user, item, rating, time) rows that were read, with ids as text."""
    table = read_ratings(source, Columns(**options))
    ratings = table.ratings
    users, items = map(str, table.users.decode(ratings.users)), map(str, table.items.decode(ratings.items))
    times = [None if time == NO_TIME else time for time in ratings.times.tolist()]
    return set(zip(users, items, ratings.values.tolist(), times, strict=True))
