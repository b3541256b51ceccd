"""One pass over a data set's files: checks each and notes what the later steps need."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tfmedseg.data.case import Case, Findings
from tfmedseg.data.mask_values import MaskSummary, summarise
from tfmedseg.errors import InputError
from tfmedseg.io import Scan
from tfmedseg.io.intensity import unit_range, with_channels
from tfmedseg.io.scan import Kind
from tfmedseg.parallel import ordered_map
from tfmedseg.resize import resize

THUMBNAIL_SIZE = 48
# JPEG leaves a little colour in grey pictures, and Doppler boxes or captions some more.
_LEAST_COLOUR_SPREAD = 0.02


@dataclass(frozen=True, eq=False)
class Facts:
    """What one case's files hold.

    Attributes:
        digest: Of the pixels, so that it survives renaming and names nobody.
        moments: Each RGB channel's mean and mean square, on a scale of 0 to 1.
    """

    kind: Kind
    shape: tuple[int, ...]
    is_colour: bool
    is_8_bit: bool
    spacing: tuple[float, ...] | None
    patient: str | None
    digest: str
    moments: np.ndarray
    thumbnail: np.ndarray
    masks: tuple[MaskSummary, ...]


def survey(cases: Sequence[Case], findings: Findings, fail_fast: bool) -> dict[Case, Facts]:
    facts = {}
    for case, outcome in zip(cases, ordered_map(_try_case, cases), strict=False):
        if isinstance(outcome, Facts):
            facts[case] = outcome
        elif fail_fast:
            raise outcome
        else:
            findings.problems.append(str(outcome))
    return facts


def _try_case(case: Case) -> Facts | InputError:
    try:
        scan = case.read_scan()
        masks = tuple(map(summarise, case.read_masks(scan)))
    except InputError as error:
        return error
    small = _thumbnail(scan)
    coarse = np.ascontiguousarray(small.reshape(-1, small.shape[-1]).T)
    return Facts(
        kind=scan.kind,
        shape=scan.shape,
        is_colour=bool(np.mean(np.ptp(coarse, axis=0) > _LEAST_COLOUR_SPREAD) > 0.5),
        is_8_bit=scan.pixels.dtype == np.uint8,
        spacing=scan.spacing,
        patient=scan.patient,
        digest=_digest(scan.pixels),
        moments=np.broadcast_to([coarse.mean(axis=1), np.square(coarse).mean(axis=1)], (2, 3)),
        thumbnail=cv2.normalize(with_channels(small, 1), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U),
        masks=masks,
    )


def _digest(pixels: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:12]


def _thumbnail(scan: Scan) -> np.ndarray:
    plane = scan.pixels if scan.kind == "image" else scan.pixels[len(scan.pixels) // 2, ..., :1]
    black, white = unit_range(plane, absolute=True)
    plane = plane if plane.dtype == np.uint8 else plane.astype(np.float32)
    return (resize(plane, (THUMBNAIL_SIZE,) * 2).astype(np.float32) - black) / (white - black)
