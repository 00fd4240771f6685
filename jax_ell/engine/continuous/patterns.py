"""The fixed point sets that the search lays around its estimate, in units of its radius."""

import numpy as np

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def ball(size: int, axes: int) -> np.ndarray:
    """An ε-grid of the unit ball: the centre twice, then opposite pairs.

    It is regular on a line, a sunflower in a plane, and otherwise a space-filling set.
    """
    pairs = size // 2 - 1
    radii = (np.arange(1, pairs + 1) / pairs) ** (1 / min(axes, 3))
    half = np.concatenate([np.zeros((1, axes)), _half_sphere(pairs, axes) * radii[:, None]])
    return np.stack([half, -half], 1).reshape(size, axes)


def sphere(size: int, axes: int) -> np.ndarray:
    """Evenly spread unit vectors, in opposite pairs."""
    angles = np.pi * np.arange(size // 2) / (size // 2)
    half = np.stack([np.cos(angles), np.sin(angles)], 1) if axes == 2 else _half_sphere(size // 2, axes)
    return np.concatenate([half, -half])


def _half_sphere(size: int, axes: int) -> np.ndarray:
    if axes == 1:
        return np.ones((size, 1))
    if axes == 2:
        angles = _GOLDEN_ANGLE * np.arange(size)
        return np.stack([np.cos(angles), np.sin(angles)], 1)
    random = np.random.default_rng(0)
    bases = [np.linalg.qr(random.normal(size=(axes, axes)))[0] for _ in range(-(-size // axes))]
    return np.concatenate(bases)[:size]
