"""Paired bootstrap intervals for a difference in CIDEr."""

from functools import lru_cache

import numpy as np

DRAWS = 2000


@lru_cache(maxsize=4)
def _resamples(count: int, stream: int) -> np.ndarray:
    """(DRAWS, count): each item's share of each resample with replacement."""
    rng = np.random.default_rng([count, stream])
    return rng.multinomial(count, np.full(count, 1 / count), DRAWS) / count


def paired_interval(scores: np.ndarray, control: np.ndarray) -> tuple[float, float, float]:
    """The mean difference and its 95% interval, from per-image scores (seeds, images).

    Images and seeds are both resampled, the same ones for both systems: a seed fixes the
    labelled subset, so runs of one seed are a pair. A system with one run meets every seed.
    """
    difference = scores - control
    seeds, images = difference.shape
    means = ((_resamples(images, 0) @ difference.T) * _resamples(seeds, 1)).sum(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(difference.mean()), float(low), float(high)
