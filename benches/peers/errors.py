"""The worst variance and bias of a sampler's means and sds, from independent chains."""

from dataclasses import dataclass

import numpy as np

# Summaries within this share of the worst count as tied with it, as they do for nuts-rs.
TIED = 0.7
# A bias counts once it is this many standard errors.
SIGNIFICANT = 3.5
PLAIN, CONTROLLED, CONTROLLED_MEANS = ESTIMATORS = ("plain", "controlled", "controlled means")


@dataclass
class Error:
    """In posterior sds: the variance of one chain's average times its draws, and the bias, or 0 if none shows."""

    variance: float
    bias: float


def worst(halves: np.ndarray, draws: int, reference_errors: np.ndarray) -> Error:
    """Judge the errors of averages over `draws` draws, which are indexed by half, chain and summary.

    The largest of many noisy figures is too large. So each half of the chains picks the summaries that the other
    half measures.
    """
    variances, biases, noises = [], [], []
    for picking, measuring in (np.split(halves, 2, axis=1)[::order] for order in (1, -1)):
        picking, measuring = picking.reshape(-1, halves.shape[2]), measuring.reshape(-1, halves.shape[2])
        spreads, shifts = picking.var(axis=0), picking.mean(axis=0)
        variances.append(measuring.var(axis=0, ddof=1)[spreads >= TIED * spreads.max()].mean())
        tied = abs(shifts) >= TIED * abs(shifts).max()
        signed = (measuring * np.sign(shifts))[:, tied].mean(axis=1)
        biases.append(signed.mean())
        noises.append(signed.var(ddof=1) / (2 * len(signed)) + np.mean(reference_errors[tied] ** 2))
    bias = float(np.mean(biases))
    return Error(
        draws * float(np.mean(variances)), bias if bias > SIGNIFICANT * np.mean(noises) ** 0.5 else 0.0
    )


def errors(scores: np.ndarray, gradients: np.ndarray, reference_errors: np.ndarray) -> dict[str, Error]:
    """Each estimator's error, from the quantities' standard scores under the reference, by draw and chain.

    `reference_errors` are those of the reference's means and then of its sds.
    """
    draws, (_, chains, dim) = len(scores) // 2, scores.shape
    if not (np.isfinite(scores).all() and np.isfinite(gradients).all()):
        return {}

    def halves(series: np.ndarray) -> np.ndarray:
        return series[: 2 * draws].reshape(2, draws, chains, -1).mean(axis=1)

    # To first order, an sd's error in sds is half that of the standardised square.
    summaries = np.concatenate([scores, 0.5 * (scores**2 - 1)], axis=2)
    # First-order zero-variance control variates: regress each summary on the gradient, whose mean is zero.
    controls = gradients.reshape(-1, dim) - gradients.mean(axis=(0, 1), dtype=float)
    slopes = np.linalg.lstsq(controls.T @ controls, controls.T @ summaries.reshape(-1, 2 * dim))[0]
    plain = halves(summaries)
    controlled = plain - halves(gradients) @ slopes
    return {
        PLAIN: worst(plain, draws, reference_errors),
        CONTROLLED: worst(controlled, draws, reference_errors),
        CONTROLLED_MEANS: worst(controlled[..., :dim], draws, reference_errors[:dim]),
    }
