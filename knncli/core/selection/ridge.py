"""A linear model in closed form, from which a network can start.

Gradient descent is slow to find a difference between correlated columns, and on a small table it
is stopped before it has.
"""

import numpy as np

from knncli.core.arrays import Array, Floats
from knncli.core.predict.targets import Labels, Targets

PENALTIES = 10.0 ** np.arange(-2, 4, 0.5)
NOISE_FLOOR = 0.01  # of the outcomes' variance, so that a perfect fit is not stretched without end


def ridge_directions(inputs: Array, targets: Targets, most: int) -> Floats:
    """(inputs, up to `most`): a map to predictions, in units of their leave-one-out error."""
    outcomes = targets.values[:, None]
    if isinstance(targets, Labels):
        outcomes = outcomes == np.argsort(-targets.class_sizes, stable=True)[:most]
    inputs, outcomes = (one - one.mean(axis=0, dtype=np.float64) for one in (inputs, outcomes))
    variances, axes = np.linalg.eigh(inputs.T @ inputs)
    rotated = inputs @ axes
    moments, squares = rotated.T @ outcomes, np.square(rotated)

    def fitted(penalty: float) -> tuple[Floats, Floats]:
        weights = moments / (variances + penalty)[:, None]
        leverage = squares @ (1 / (variances + penalty)) + 1 / len(inputs)
        return weights, (outcomes - rotated @ weights) / np.maximum(1 - leverage, 1e-9)[:, None]

    weights, errors = min(map(fitted, PENALTIES), key=lambda one: float(np.square(one[1]).sum()))
    noise, whitening = np.linalg.eigh(errors.T @ errors / len(errors))
    floor = NOISE_FLOOR * outcomes.var(axis=0).mean() + 1e-12
    directions: Floats = axes @ weights @ (whitening / np.sqrt(noise.clip(0) + floor))[:, ::-1]
    return directions
