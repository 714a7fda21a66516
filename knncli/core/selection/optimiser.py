"""Gradient descent by Adam."""

import numpy as np

from knncli.core.arrays import Array

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.98


class Adam:
    """Turns each gradient into a step of about size 1, to be scaled by a learning rate."""

    def __init__(self) -> None:
        self._mean: Array = np.zeros(1, np.float32)
        self._square: Array = np.zeros(1, np.float32)
        self._steps = 0

    def __call__(self, gradient: Array) -> Array:
        self._steps += 1
        self._mean = MOMENTUM * self._mean + 0.1 * gradient
        self._square = SQUARE_MOMENTUM * self._square + 0.02 * np.square(gradient, dtype=np.float64)
        size = np.sqrt(self._square / (1 - SQUARE_MOMENTUM**self._steps))
        step: Array = self._mean / (1 - MOMENTUM**self._steps) / (size + 1e-8)
        return step
