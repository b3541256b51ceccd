"""The figures of docs/mammography.md on outlines and on time. Run it on an idle machine.

python tools/benchmarking/mammography.py --masses DATA/mias_masses --model mammography-mass
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom import uid

import tfmedseg
from tfmedseg.contour import outline, paper
from tfmedseg.contour.window import Window
from tfmedseg.evaluation.measures import dice_between
from tfmedseg.mammogram_phantom import mammogram_phantom

JITTER = 0.15
DRAWS = 20
# MIAS's films are 1024 pixels square; the crops must be seen at the paper's scale.
PAPER_SCALE = paper.SIDE / 1024
DICOM_SHAPE = (4084, 3328)


def paper_outline(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    window, mask = Window.around(box, image.shape), np.zeros(image.shape, bool)
    crop = window.cut(image, tuple(round(side * PAPER_SCALE) for side in window.shape))
    mask[window.place] = window.enlarged(paper.chan_vese(crop)) > 0.5
    return mask


def score_contours(folder: Path, split: str) -> None:
    cases = [example.read() for example in getattr(tfmedseg.load_dataset(folder), split)]
    methods = [
        ("ellipse", partial(outline, recipe="ellipse"), DRAWS),
        ("default", outline, DRAWS),
        ("paper", paper_outline, 1),
    ]
    print(f"{len(cases)} masses of {split}; each side of the box moved by up to {JITTER:.0%}")
    means = {}
    for name, method, draws in methods:
        rng, scores, seconds = np.random.default_rng(0), [], []
        for scan, truth in cases * draws:
            x, y, width, height = cv2.boundingRect(truth)
            moves = rng.uniform(-JITTER, JITTER, 4) * [width, height, width, height]
            start = time.perf_counter()
            mask = method(scan.pixels[..., 0], moves + np.array([x, y, x + width, y + height]))
            seconds.append(time.perf_counter() - start)
            scores.append(dice_between(truth, mask))
        means[name] = np.mean(seconds)
        print(f"  {name}: Dice {np.mean(scores):.3f}, {means[name] * 1000:.1f} ms, {draws} draws")
    print(f"  paper / default: {means['paper'] / means['default']:.0f} times")


def write_dicom(path: Path, image: np.ndarray, photometric: str) -> None:
    """Uncompressed, which decodes fastest and so is the hardest case."""
    stored = cv2.resize(image.astype(np.uint16) * 16, DICOM_SHAPE[::-1])
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.Modality, dataset.WindowCenter, dataset.WindowWidth = "MG", 2048, 4096
    dataset.set_pixel_data(4095 - stored if photometric[-1] == "1" else stored, photometric, 12)
    dataset.save_as(path, enforce_file_format=True)


def median_milliseconds(call: Callable[[], object]) -> float:
    seconds = []
    for _ in range(16):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]) * 1000


def time_dicom(model: str, picture: Path | None) -> None:
    segmenter = tfmedseg.Segmenter.load(model)
    image = cv2.imread(str(picture), 0) if picture else mammogram_phantom((1021, 832), masses=2)[0]
    batch = np.zeros((1, *segmenter.runtime.input_shape), np.float32)
    for photometric in ("MONOCHROME2", "MONOCHROME1"):
        with tempfile.TemporaryDirectory() as folder:
            write_dicom(path := Path(folder, "film.dcm"), image, photometric)
            decoding = median_milliseconds(lambda: pydicom.dcmread(path).pixel_array)
            detecting = median_milliseconds(lambda: segmenter.runtime(batch))
            whole = median_milliseconds(lambda: segmenter.predict(path).mask)
            print(
                f"{photometric}, {len(segmenter.predict(path).boxes)} boxes: pydicom "
                f"{decoding:.0f} ms, detector {detecting:.0f} ms, file to mask {whole:.0f} ms: "
                f"{whole / (decoding + detecting):.2f} times their sum"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masses", type=Path, help="Crops of masses, with masks and split.csv.")
    parser.add_argument("--split", default="test", choices=["val", "test"])
    parser.add_argument("--model", help="A detector, to time on a 3328 x 4084 DICOM file.")
    parser.add_argument("--picture", type=Path, help="For that file; by default a generated one.")
    arguments = parser.parse_args()
    if arguments.masses:
        score_contours(arguments.masses, arguments.split)
    if arguments.model:
        time_dicom(arguments.model, arguments.picture)
