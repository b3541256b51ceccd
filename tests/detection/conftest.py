import cv2
import pytest

import tfmedseg
from tfmedseg.mammogram_phantom import mammogram_phantom


@pytest.fixture(scope="session")
def films(tmp_path_factory):
    """Generated mammograms of either side with masks; every fourth is normal."""
    root = tmp_path_factory.mktemp("films")
    for index in range(40):
        split = "train" if index < 24 else "val" if index < 32 else "test"
        image, mask = mammogram_phantom((150, 100), index, masses=[1, 2, 1, 0][index % 4])
        for folder, pixels in (("images", image), ("masks", mask.view("u1") * 255)):
            (root / split / folder).mkdir(parents=True, exist_ok=True)
            path = root / split / folder / f"film{index}.png"
            cv2.imwrite(str(path), pixels[:, ::-1] if index % 3 else pixels)
    return root


@pytest.fixture(scope="session")
def detector(films, tmp_path_factory):
    """A small detector that has really learned."""
    return tfmedseg.train(
        films,
        tmp_path_factory.mktemp("runs") / "detector",
        model="yolo11n",
        options={"neck_width": 32},
        size=64,
        epochs=2,
        repeats=30,
        learning_rate=4e-3,
        sampling={"view": [96, 64], "mosaic": 0.1},
        augmentation=tfmedseg.data.Augmentation(zoom=1.15),
        progress=False,
    )
