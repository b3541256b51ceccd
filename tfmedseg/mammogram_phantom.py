"""A generated mammogram, for checking exports and for tests."""

import cv2
import numpy as np


def mammogram_phantom(
    shape: tuple[int, int], seed: int = 0, masses: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 breast with its chest wall on the left, and the boolean mask of its masses."""
    rng, (height, width) = np.random.default_rng(seed), shape
    y, x = np.linspace(-1, 1, height, dtype="f")[:, None], np.linspace(0, 1, width, dtype="f")
    depth = 1 - (x / rng.uniform(0.7, 0.9)) ** 2 - (y / rng.uniform(0.8, 0.95)) ** 2
    grain = (
        cv2.resize(rng.standard_normal((2 * cells, cells), "f"), (width, height)) * strength
        for cells, strength in ((6, 0.035), (20, 0.025), (70, 0.015))
    )
    image = np.clip(depth, 0, 1) ** 0.25 * (0.5 + sum(grain))
    mask = np.zeros(shape, bool)
    for band in np.linspace(-0.5, 0.5, masses + 1)[:-1]:
        row, column = band + rng.uniform(0.25, 0.75) / masses, rng.uniform(0.18, 0.45)
        across, down = rng.uniform(0.07, 0.11, 2)
        radius = np.hypot((x - column) / across, (y - row) / down)
        image += 0.25 * np.clip(0.5 + 4 * (1 - radius), 0, 1)
        mask |= radius < 1
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8), mask
