"""Gradient descent by Adam."""

import numpy as np

from knncli.core.arrays import Array

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.98
LARGEST_GRADIENT = 1e15  # whose square still fits a float32


class Adam:
    """Turns each gradient into a step of about size 1, to be scaled by a learning rate."""

    def __init__(self, parameters: Array) -> None:
        self._mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)
        self._steps = 0

    def __call__(self, gradient: Array) -> Array:
        self._steps += 1
        work: Array = np.clip(gradient, -LARGEST_GRADIENT, LARGEST_GRADIENT, dtype=self._mean.dtype)
        # The offset keeps an idle parameter's averages from fading into slow subnormal numbers.
        work += 1e-15
        self._mean *= MOMENTUM
        self._mean += work
        self._square *= SQUARE_MOMENTUM
        self._square += np.square(work, out=work)
        np.sqrt(self._square, out=work)
        work += 1e-7
        np.divide(self._mean, work, out=work)
        mean_weight = (1 - MOMENTUM) / (1 - MOMENTUM**self._steps)
        work *= mean_weight / ((1 - SQUARE_MOMENTUM) / (1 - SQUARE_MOMENTUM**self._steps)) ** 0.5
        return work
