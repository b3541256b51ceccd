"""Random changes of an image's look. Each takes and gives float32 pixels near 0 to 1."""

import cv2
import numpy as np

# Optical densities of haematoxylin and eosin, after Ruifrok and Johnston, and what is left.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [-0.33, -0.08, 0.94]]).T
_UNMIXING = np.linalg.inv(_STAINS)


def gamma(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.pow(image, 1.6 ** rng.uniform(-1, 1))


def gain(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A smooth field: gain by depth in ultrasound, uneven light in a photo."""
    coarse = np.exp(rng.normal(0, 0.2, (4, 1)) + rng.normal(0, 0.08, (4, 3))).astype(np.float32)
    return image * cv2.resize(coarse, image.shape[1::-1])[..., None]


def colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if image.shape[-1] == 1:
        return image
    saturation = rng.uniform(0.7, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    return cv2.transform(image, rng.uniform(0.88, 1.12, (3, 1)) * mixing)


def stain(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Unmixes the two stains, and mixes them again in other amounts and hues."""
    if image.shape[-1] == 1:
        return gamma(image, rng)
    hues = _STAINS + rng.normal(0, 0.07, (3, 3))
    amounts = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.25, 3))
    glass = rng.normal(0, 0.03) + rng.normal(0, 0.02, 3)
    mixing = np.column_stack([hues * amounts @ _UNMIXING, glass])
    return cv2.exp(cv2.transform(cv2.log(np.maximum(image, 1 / 255)), mixing))


def sharpness(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.2))
    amount = rng.uniform(-0.8, 1)
    return cv2.addWeighted(image, 1 - amount, blurred, amount, 0)


def speckle(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    grain = rng.standard_normal((height, int(width / rng.uniform(1, 2.5)) + 1), np.float32)
    return image * (1 + rng.uniform(0.02, 0.15) * cv2.resize(grain, (width, height))[..., None])


def coarseness(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A scan at a lower magnification, enlarged."""
    factor = rng.uniform(0.4, 0.8)
    small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, image.shape[1::-1])


def compression(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
    _, content = cv2.imencode(".jpg", cv2.convertScaleAbs(image, alpha=255), quality)
    return cv2.imdecode(content, cv2.IMREAD_UNCHANGED) * np.float32(1 / 255)


def marks(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Calipers at random places, so that real ones stop betraying where the lesion is."""
    image = np.ascontiguousarray(image)
    for _ in range(rng.integers(2, 5)):
        x, y = (int(rng.integers(extent)) for extent in image.shape[1::-1])
        shape = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]))
        cv2.drawMarker(image, (x, y), (rng.uniform(0.6, 1),) * 3, shape, int(rng.integers(3, 7)))
    return image


# Each change with its chance.
OF_SCANS = [
    (0.7, gamma),
    (0.5, gain),
    (0.7, colour),
    (0.4, sharpness),
    (0.3, speckle),
    (0.25, marks),
]
OF_SLIDES = [(0.8, stain), (0.3, colour), (0.3, sharpness), (0.2, coarseness), (0.15, compression)]
