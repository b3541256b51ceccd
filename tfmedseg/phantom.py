"""Generated scans, for the demo and for checking exports without real data."""

import cv2
import numpy as np

_CELL_SIDE = 44


def ultrasound_phantom(
    size: tuple[int, ...] = (384, 480), seed: int = 0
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


def nuclei_phantom(
    size: tuple[int, ...] = (256, 320), seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Pink tissue with nuclei, as at 40x: uint8 RGB, and labels (1 small and dark, 2 large)."""
    rng = np.random.default_rng(seed)
    labels = np.zeros(size, np.uint8)
    for row, column in np.ndindex(size[0] // _CELL_SIDE + 1, size[1] // _CELL_SIDE + 1):
        kind = int(rng.integers(1, 3))
        centre = (np.array([column, row]) + rng.uniform(0.35, 0.65, 2)) * _CELL_SIDE
        axes = rng.uniform(0.8, 1.2, 2) * (10 + 9 * kind)
        cv2.ellipse(labels, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), kind, cv2.FILLED)
    colours = np.array([[226, 170, 205], [70, 40, 125], [125, 85, 170]], np.float32)
    grain = cv2.GaussianBlur(rng.standard_normal(size, np.float32), (0, 0), 1.5)
    image = cv2.GaussianBlur(colours[labels], (0, 0), 1.2) + 55 * grain[..., None]
    return np.clip(image, 0, 255).astype(np.uint8), labels


def volume_phantom(
    size: tuple[int, ...] = (36, 50, 35), seed: int = 0, channels: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A grey, drawn-out body in bright tissue: float32 with channels last, and its two halves."""
    rng = np.random.default_rng(seed)
    right, front, up = np.meshgrid(
        *(np.linspace(-1, 1, n) for n in size), indexing="ij", sparse=True
    )
    right, front, up = (axis + rng.uniform(-0.1, 0.1) for axis in (right, front, up))
    reach = (right / 0.45) ** 2 + (front / 0.75) ** 2 + ((up + 0.45 * front) / 0.25) ** 2
    tissue = np.where(reach < 1, 55, np.where((reach < 1.5) & (up > -0.45 * front), 20, 90))
    noise = rng.normal(0, 5, (*size, channels))
    labels = (reach < 1) * np.where(front > 0.1, 1, 2)
    return (tissue[..., None] + noise).astype(np.float32), labels.astype(np.uint8)
