import json

import cv2
import numpy as np
import pytest
import tifffile

from tfmedseg import Segmenter
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing, Tiling

NAMES = ("background", "non-tumour nucleus", "tumour nucleus")
GLASS, STROMA, OTHER, TUMOUR = (242, 241, 243), (235, 180, 210), (30, 30, 150), (150, 30, 30)


class ByColour:
    """Stands in for a network: dark is a nucleus, and a red one is tumour."""

    input_shape, classes = (128, 128, 3), 3

    def __init__(self):
        self.windows = []

    def __call__(self, batch):
        self.windows.append(len(batch))
        found = (batch[..., 1] < -0.1) * (1 + (batch[..., 0] > batch[..., 2]))
        return (np.eye(3, dtype=np.float32) * 0.7 + 0.1)[found]


def make_segmenter(names=NAMES, splits_nuclei=True):
    tiling = Tiling((0.00025, 0.00025), overlap=0.125, alignment=8)
    steps = Preprocessing((128, 128), 3, "dataset", (0.5,) * 3, (1.0,) * 3, tiling=tiling)
    return Segmenter(ModelInfo("unet", names, steps, splits_nuclei=splits_nuclei), ByColour())


@pytest.fixture
def by_colour():
    return make_segmenter()


def tissue(rows, columns):
    """A touching pair in each square of 75 px: one of each class, 7 µm across at 0.25 µm."""
    image = np.full((75 * rows, 75 * columns, 3), STROMA, np.uint8)
    turns = np.random.default_rng(0).uniform(0, 2 * np.pi, (rows, columns))
    for (row, column), turn in np.ndenumerate(turns):
        step = 12 * np.array([np.cos(turn), np.sin(turn)])
        for colour, offset in ((OTHER, step), (TUMOUR, -step)):
            centre = 75 * np.array([column, row]) + 37 + offset
            cv2.circle(image, np.rint(centre).astype(int).tolist(), 14, colour, -1)
    return image


def save_slide(path, image, microns=0.25, factors=(1, 2, 8), **options):
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            level = cv2.resize(
                image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA
            )
            settings = {"tile": (256, 256), "subfiletype": int(factor > 1), "metadata": None}
            per_cm = (1e4 / microns / factor,) * 2
            tiff.write(level, resolution=per_cm, resolutionunit="centimeter", **settings, **options)
    return path


def features(path):
    return json.loads(path.read_bytes())["features"]


def area(feature):
    outer, *holes = (cv2.contourArea(np.int32(ring)) for ring in feature["geometry"]["coordinates"])
    return outer - sum(holes)
