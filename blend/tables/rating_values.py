"""Finding values that are no ratings: markers for "not rated", slips, and ratings on another scale."""

import numpy as np

from base_models.core import BlendError, Doubles, Floats, Longs, Mask
from blend.tables.columns import NONE, Columns

_ENOUGH = 10  # Rows that show a pattern to be no accident.
_NINES = 10.0 ** np.arange(2, 8) - 1


def check_rating_values(values: Floats, columns: Columns, origin: str, trained: Floats | None = None) -> None:
    """Refuse values that lie off the scale, unless `columns.unrated` includes "none".

    The scale is that of `values`, or else of `trained`: a sample of the ratings that a blend has learned.
    """
    levels, counts = np.unique(values, return_counts=True)
    if trained is None and len(levels) == 1 and len(values) >= _ENOUGH:
        raise BlendError(f"Every rating in {origin} is {levels[0]:g}. Name another column with --rating.")
    if not len(values) or NONE in str(columns.unrated):
        return
    wide = levels.astype(np.float64)
    if trained is None:
        odd = _beyond_gap(wide, counts) | _beyond_gap(-wide[::-1], counts[::-1])[::-1] & (wide < 0)
        odd[0] |= len(values) >= _ENOUGH and _lowest_is_marker(wide[~odd], counts[~odd])
        scale = levels[~odd]
    else:
        odd, scale = _off_trained_scale(wide, counts, trained.astype(np.float64)), trained
    if not odd.any():
        return
    known = [*columns.markers.astype(str)]
    found = [str(level).removesuffix(".0") for level in [*known, *levels[odd][:6]]]
    low, high = round(float(scale.min()), 5) + 0, round(float(scale.max()), 5) + 0
    skip = f'If that means "not rated", pass --unrated {",".join(found)}. ' if odd.sum() <= 5 else ""
    raise BlendError(
        f"In {origin}, {counts[odd].sum():,} of {len(values):,} ratings are "
        f"{', '.join(found[len(known) :])}{'' if skip else ' and so on'}, but "
        f"{'the others run' if trained is None else 'the blend was trained on ratings'} from {low:g} to "
        f"{high:g}. {skip}Convert them to that scale if they are on another. "
        f"To take them as they are, pass --unrated {','.join([*found[: len(known)], NONE])}."
    )


def heap_of_zeros(levels: Doubles, counts: Longs) -> bool:
    """Whether zeros outnumber the low ratings in a way that neither a J shape nor a long tail explains."""
    if len(levels) < 4 or levels[0] or counts[1:].sum() < 3 * _ENOUGH or _thins_out(levels[1:], counts[1:]):
        return False
    tenths = np.bincount(np.ceil(10 * levels / levels[-1] - 1e-6).astype(int), counts)
    tenths = tenths[tenths > 0]
    expected = tenths[1] * max(2 * tenths[-1] / tenths[-2], 1.5)  # A heap at the top allows one at 0.
    apart = counts[0] >= _ENOUGH and levels[1] > 5 * np.diff(levels[1:]).max()
    return bool(apart or counts[0] - 3 * counts[0] ** 0.5 > expected)


def _thins_out(levels: Doubles, counts: Longs) -> bool:
    return bool(np.average(levels, weights=counts) < 0.7 * levels[0] + 0.3 * levels[-1])


def _lowest_is_marker(levels: Doubles, counts: Longs) -> bool:
    lone_negative = len(levels) > 2 and levels[0] < 0 <= levels[1] and levels[-1] >= -3 * levels[0]
    return (lone_negative and not levels[0] % 1) or heap_of_zeros(levels, counts)


def _beyond_gap(levels: Doubles, counts: Longs) -> Mask:
    """The levels above a wide gap, if the scale below it ends abruptly. A long tail thins out instead."""
    gaps = np.diff(levels)
    for last in np.flatnonzero(gaps[1:] >= (levels[1:-1] - levels[0]) / 2) + 1:
        inner, held, outer = levels[: last + 1], counts[: last + 1], levels[last + 1 :]
        few = len(outer) <= min(len(inner), 5) or held.sum() >= 0.98 * counts.sum()
        wide = gaps[last] > (5 * np.ptp(inner) if _thins_out(inner, held) else 3 * gaps[:last].min())
        if few and ((wide and _highest_likely(inner, held) < np.inf) or _nines(outer, inner).all()):
            return np.arange(len(levels)) > last
    return np.zeros(len(levels), bool)


def _highest_likely(levels: Doubles, counts: Longs) -> float:
    """The top level if many rows have it, a margin above a crowded top, and no limit on a long tail."""
    gaps, span = np.diff(levels), levels[-1] - levels[0]
    if not span or gaps.max() > max(2.01 * gaps.min(), span / 10):
        return np.inf
    if counts[-1] >= max(_ENOUGH / 2, 0.02 * counts.sum()):
        return float(levels[-1])
    return levels[-1] + span / 2 if counts[levels >= levels[-1] - span / 5].sum() >= _ENOUGH else np.inf


def _nines(levels: Doubles, scale: Doubles) -> Mask:
    """Where `levels` has 99, -999 or the like, far outside `scale`."""
    return np.isin(np.abs(levels), _NINES[4 * np.abs(scale).max() < _NINES])


def _off_trained_scale(levels: Doubles, counts: Longs, trained: Doubles) -> Mask:
    decimals = max(4 - int(np.log10(np.abs(trained).max() or 1)), 2)  # To undo float32 arithmetic.
    levels, (scale, seen) = levels.round(decimals), np.unique(trained.round(decimals), return_counts=True)
    low, high, span = scale[0], scale[-1], np.ptp(scale)
    # A lower step of a positive scale, such as half a star, may not have been seen yet.
    lowest = min(-_highest_likely(-scale[::-1], seen[::-1]), np.diff(scale).min(initial=np.inf))
    odd = (levels < lowest) | (levels > _highest_likely(scale, seen)) | _nines(levels, scale)
    odd |= (low >= 0) & (levels % 1 == 0) & ((levels < 0) | (levels == 0) & (low > span / 20))
    outside = (levels < low - span / 4) | (levels > high + span / 4)
    if counts[outside].sum() >= max(_ENOUGH, counts.sum() / 5):
        odd |= outside
    narrower = len(levels) > 2 and levels[-1] <= min(high / 2, np.quantile(trained, 0.25))
    return odd | (narrower and counts.sum() >= 3 * _ENOUGH)
