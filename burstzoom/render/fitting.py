"""Non-linear least squares for a few dozen numbers."""

from collections.abc import Callable

import numpy as np

_NUDGE = 1e-3
_SETTLED = 0.005  # the share of the cost that a step must save for another to follow


def minimise(
    errors: Callable[[np.ndarray], np.ndarray], start: np.ndarray, prior: np.ndarray, tolerance: float, steps: int
) -> np.ndarray:
    """Gauss-Newton on the mean length of `errors`, which are (channels, samples), plus ‖prior (x − start)‖².

    Lengths below `tolerance` count by their square, and longer ones as they are, so that outliers have little say.
    """

    def cost(values: np.ndarray, error: np.ndarray) -> float:
        return np.sqrt(np.square(error).sum(0) + tolerance**2).mean() + np.square(prior @ (values - start)).sum()

    values, error, stiffness = start, errors(start), 2 * prior.T @ prior
    for _ in range(steps):
        slopes = np.stack([(errors(values + nudge) - error) / _NUDGE for nudge in _NUDGE * np.eye(len(start))])
        weighted = (slopes / (np.sqrt(np.square(error).sum(0) + tolerance**2) * error.shape[1])).reshape(len(start), -1)
        curvature = weighted @ slopes.reshape(len(start), -1).T + stiffness
        step = np.linalg.solve(curvature, weighted @ error.ravel() + stiffness @ (values - start))
        before = cost(values, error)
        tried = [(each, errors(each)) for each in (values - share * step for share in (0, 0.2, 0.5, 1, 1.7))]
        values, error = min(tried, key=lambda pair: cost(*pair))
        if before - cost(values, error) < _SETTLED * (before - 0.9 * tolerance):
            break
    return values
