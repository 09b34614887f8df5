"""Drawing the vectors of one side, users or items, given those of the other."""

import numpy as np

from base_models.arrays import Codes, Floats, Longs
from base_models.bayesian_mf.normal import gaussian
from base_models.compiled import kernel


@kernel
def draw_vectors(
    start: int,
    stop: int,
    starts: Longs,
    others: Codes,
    rows: Codes,
    residuals: Floats,
    weights: Floats,
    vectors: Floats,
    other_vectors: Floats,
    deviations: Floats,
    precisions: Floats,
    tightness: Floats,
    means: Floats,
    variances: Floats,
    relaxation: float,
    temperature: float,
    seed: int,
) -> None:
    """One Gibbs pass over the coordinates of each group's vector, keeping `residuals` current.

    `rows` gives each entry's row, or is empty if entries are rows. `deviations` is the vectors less their prior
    means, and a column whose precision is 0 stays fixed. `means` receives each coordinate's conditional mean
    and `variances` the variance that the group's vector adds to a prediction.
    """
    width = vectors.shape[1]
    longest = 0
    for group in range(start, stop):
        longest = max(longest, starts[group + 1] - starts[group])
    buffer = np.empty(width * (longest + 32), np.float32)
    errors, roots = np.empty(longest + 32, np.float32), np.empty(longest + 32, np.float32)
    jitter = np.float32(temperature * np.sqrt(1 - relaxation**2))
    for group in range(start, stop):
        first, count = starts[group], starts[group + 1] - starts[group]
        if count == 0:
            continue
        stride = np.uint64(count)
        total_weight = np.float32(0)
        for j in range(stride):
            row = rows[first + np.int64(j)] if len(rows) else first + np.int64(j)
            root = np.sqrt(weights[row])
            total_weight += weights[row]
            roots[j], errors[j] = root, root * residuals[row]
            other = np.uint64(others[first + np.int64(j)])
            for k in range(np.uint64(width)):
                buffer[k * stride + j] = root * other_vectors[other, k]
        variance = np.float32(0)
        for k in range(width):
            if precisions[k] == 0:
                continue
            base = np.uint64(k) * stride
            slope = curvature = np.float32(0)
            for j in range(stride):
                slope += buffer[base + j] * errors[j]
                curvature += buffer[base + j] * buffer[base + j]
            prior = precisions[k] * tightness[group]
            spread = np.float32(1) / (curvature + prior)
            step = (slope - prior * deviations[group, k]) * spread
            means[group, k] = vectors[group, k] + step
            variance += curvature * spread
            step = np.float32(1 + relaxation) * step + jitter * np.sqrt(spread) * gaussian(
                seed + group * width + k
            )
            vectors[group, k] += step
            deviations[group, k] += step
            for j in range(stride):
                errors[j] -= step * buffer[base + j]
        variances[group] = variance / total_weight
        for j in range(count):
            residuals[rows[first + j] if len(rows) else first + j] = errors[j] / roots[j]
