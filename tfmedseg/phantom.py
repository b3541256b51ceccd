"""A generated ultrasound image, for the demo and for checking exports without real data."""

import cv2
import numpy as np


def ultrasound_phantom(
    size: tuple[int, int] = (384, 480), seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Layered, speckled tissue with one dark lobed mass: a uint8 image and its 0/1 mask."""
    rng = np.random.default_rng(seed)
    height, width = size
    depth, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j].astype(np.float32)

    def field(rows: int, columns: int) -> np.ndarray:
        noise = rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)

    centre_x, centre_y = rng.uniform(0.38, 0.62), rng.uniform(0.33, 0.45)
    radius_x, radius_y = rng.uniform(0.13, 0.2), rng.uniform(0.11, 0.15)
    offset = (across - centre_x) / radius_x + 1j * (depth - centre_y) / radius_y
    reach = np.abs(offset) / (1 + 0.07 * np.sin(3 * np.angle(offset) + rng.uniform(0, 6)))
    inside = 1 / (1 + np.exp(np.minimum((reach - 1) * 30, 50)))

    skin = 0.5 * np.exp(-((depth / 0.05) ** 2))
    tissue = (0.52 + skin + 0.09 * field(28, 6) + 0.05 * field(60, 20)) * (1.1 - 0.7 * depth)
    below = np.clip((depth - centre_y) / radius_y, 0, 1)
    enhancement = 1 + 0.35 * below * np.exp(-(offset.real**4))
    echo = np.maximum(tissue, 0.05) * enhancement * (1 - 0.85 * inside)
    speckle = np.hypot(field(190, 110), field(190, 110)) ** 0.35
    return np.clip(255 * echo * speckle, 0, 255).astype(np.uint8), (reach < 1).astype(np.uint8)
