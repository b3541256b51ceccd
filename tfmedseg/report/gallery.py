"""Pictures of the worst, median and best cases: truth, prediction and uncertainty."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from tfmedseg.data.box_truth import have_outlines, true_boxes
from tfmedseg.evaluation.lookup import ScoredCase
from tfmedseg.grid import Grid
from tfmedseg.inference.segmentation import draw_classes
from tfmedseg.io import Scan
from tfmedseg.io.intensity import for_display
from tfmedseg.report.html import image, tag
from tfmedseg.resize import resize

_SIDE = 448
_EACH = 3
_BOX_COLOUR = (0, 220, 255)


class Answer(NamedTuple):
    """A mask in the data's classes, and the probabilities or the boxes behind it."""

    mask: np.ndarray
    probabilities: np.ndarray | None = None
    boxes: np.ndarray | None = None


# Of a cine loop, the scan and the answer are those of the case's frame alone.
Predictor = Callable[[ScoredCase, Scan], Answer]
Shown = tuple[ScoredCase, str]


def ranked(worst_first: Sequence[Shown]) -> dict[str, Sequence[Shown]]:
    """No case appears twice."""
    total = len(worst_first)
    each = min(_EACH, total // 3)
    middle = (total - each) // 2
    if not each:
        return {"Cases, worst first": worst_first}
    return {
        "Worst cases": worst_first[:each],
        "Median cases": worst_first[middle : middle + each],
        "Best cases": worst_first[-each:][::-1],
    }


def gallery(
    sections: Mapping[str, Sequence[Shown]], predictors: Mapping[str, Predictor]
) -> Iterator[Element]:
    for heading, cases in sections.items():
        if cases:
            yield tag("h2", heading)
        for case, remark in cases:
            yield tag("h3", f"{case.name}: {remark}")
            yield tag("div", *_figures(case, predictors))


def _figures(case: ScoredCase, predictors: Mapping[str, Predictor]) -> Iterator[Element]:
    scan, truth = case.example.read()
    if case.frame:
        scan = replace(scan, pixels=scan.pixels[case.frame - 1], kind="image")
        truth = truth[case.frame - 1]
    # One at a time, since a volume's probabilities are large.
    answers = (predict(case, scan) for predict in predictors.values())
    answer = next(answers)
    has_boxes = answer.boxes is not None
    if has_boxes and not have_outlines([case.example]):
        truth = np.zeros_like(truth)
    flat, where = _flattener(scan, truth if truth.any() else answer.mask)
    pixels = flat(scan.pixels)
    size = _picture_size(scan, pixels.shape[:2])
    picture = resize(for_display(pixels[..., :1] if scan.kind == "volume" else pixels), size)

    def outlined(labels: np.ndarray, boxes: np.ndarray | None) -> np.ndarray:
        plane = cv2.resize(flat(labels), size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        drawn = draw_classes(picture.copy(), plane, int(plane.max()) + 1)
        scale = np.divide(size, pixels.shape[:2])[::-1]
        for box in () if boxes is None else boxes:
            corners = np.rint(box[:4].reshape(2, 2) * scale).astype(int).tolist()
            cv2.rectangle(drawn, *corners, _BOX_COLOUR)
        return drawn

    yield _figure(picture, f"Image{where}")
    yield _figure(outlined(truth, true_boxes(case.example, scan) if has_boxes else None), "Truth")
    for name in predictors:
        yield _figure(outlined(answer.mask, answer.boxes), name)
        if answer.probabilities is not None:
            step = max(max(pixels.shape[:2]) // (2 * _SIDE), 1)  # The picture shows no more.
            doubt = resize(uncertainty(flat(answer.probabilities)[::step, ::step])[..., None], size)
            heat = cv2.applyColorMap(np.rint(255 * doubt).astype(np.uint8), cv2.COLORMAP_INFERNO)
            yield _figure(heat[..., ::-1], "Uncertainty: dark is sure")
        answer = next(answers, answer)


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Each pixel's entropy, from 0 to 1 where all classes are equally likely."""
    if probabilities.shape[-1] == 1:
        probabilities = np.concatenate([probabilities, 1 - probabilities], axis=-1)
    entropy = -(probabilities * np.log(np.clip(probabilities, 1e-9, 1))).sum(axis=-1)
    return np.asarray(np.clip(entropy / np.log(probabilities.shape[-1]), 0, 1), np.float32)


def _flattener(scan: Scan, labels: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], str]:
    """Picks a volume's axial slice with the most of `labels`."""
    if scan.kind != "volume":
        return np.asarray, ""
    grid = Grid.of(scan, None)
    index = int(np.count_nonzero(grid.upright(labels), axis=(0, 1)).argmax())

    def flat(array: np.ndarray) -> np.ndarray:
        # Anterior up and the patient's right on the left, as radiologists read it.
        return np.ascontiguousarray(grid.upright(array)[::-1, ::-1, index].swapaxes(0, 1))

    return flat, f", axial slice {index + 1}"


def _picture_size(scan: Scan, shape: tuple[int, ...]) -> tuple[int, int]:
    steps = list(scan.spacing or (1.0, 1.0))
    if scan.spacing and scan.kind == "volume":
        steps = [steps[axis] for axis in Grid.of(scan, None).axes[1::-1]]
    extent = np.multiply(shape, steps)
    height, width = np.maximum(np.rint(extent * _SIDE / extent.max()), 1).astype(int).tolist()
    return height, width


def _figure(picture: np.ndarray, caption: str) -> Element:
    _, content = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return tag("figure", image(content.tobytes(), "jpeg", caption), tag("figcaption", caption))
