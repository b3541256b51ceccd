"""One pass over a data set's files: checks each and notes what the later steps need."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from tfmedseg.data.case import Case, Findings
from tfmedseg.data.mask_values import MaskSummary, summarise
from tfmedseg.errors import InputError
from tfmedseg.grid import orientation
from tfmedseg.io import Scan
from tfmedseg.io.intensity import unit_range, with_channels
from tfmedseg.io.masks import StoredMask
from tfmedseg.io.scan import Kind
from tfmedseg.io.sequences import canonical
from tfmedseg.parallel import ordered_map
from tfmedseg.resize import resize

THUMBNAIL_SIZE = 48
# JPEG leaves a little colour in grey pictures, and Doppler boxes or captions some more.
_LEAST_COLOUR_SPREAD = 0.02
_LEAST_TASKS = 128
_MOST_A_TASK = 16


@dataclass(frozen=True, eq=False)
class Facts:
    """What one case's files hold.

    Attributes:
        digest: Of the pixels, so that it survives renaming and names nobody.
        moments: Each RGB channel's mean and mean square, on a scale of 0 to 1.
        axes: For a volume, those that run right, anterior and superior.
        objects: How many connected regions an image's masks hold.
        hounsfield: For each channel of a volume, None unless it is CT; then the range of the
            labelled voxels, if there are any.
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
    axes: tuple[int, ...] = ()
    objects: int = 0
    sequences: tuple[str, ...] = ()
    hounsfield: tuple[tuple[float, ...] | None, ...] = ()

    def upright(self, values: Sequence[float]) -> np.ndarray:
        """One value for each axis, in the order of `axes`."""
        return np.take(values, self.axes) if self.axes else np.array(values)

    def shape_at(self, spacing: np.ndarray | None) -> np.ndarray:
        factors = 1 if spacing is None or not self.spacing else self.upright(self.spacing) / spacing
        return np.rint(self.upright(self.shape) * factors).astype(int)


def survey(cases: Sequence[Case], findings: Findings, fail_fast: bool) -> dict[Case, Facts]:
    facts = {}
    # A task for each small file would have the threads spend their time handing over.
    step = min(len(cases) // _LEAST_TASKS + 1, _MOST_A_TASK)
    tasks = (cases[start : start + step] for start in range(0, len(cases), step))
    outcomes = chain.from_iterable(ordered_map(lambda own: list(map(_try_case, own)), tasks))
    for case, outcome in zip(cases, outcomes, strict=False):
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
        stored = case.read_masks(scan)
        masks = tuple(map(summarise, stored))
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
        digest=digest_of(scan.pixels),
        moments=np.broadcast_to([coarse.mean(axis=1), np.square(coarse).mean(axis=1)], (2, 3)),
        thumbnail=cv2.normalize(with_channels(small, 1), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U),
        masks=masks,
        axes=orientation(scan)[0] if scan.kind == "volume" else (),
        objects=sum(map(_count_objects, stored)) if scan.kind == "image" else 0,
        sequences=scan.sequences,
        hounsfield=tuple(_hounsfield(scan, stored, case)) if scan.kind == "volume" else (),
    )


def _count_objects(mask: StoredMask) -> int:
    """JPEG's ringing is no object, and nor is a stray pixel."""
    values = mask.values[::2, ::2]
    inside = values > (values.max() / 2 if mask.is_lossy else values.min())
    solid = cv2.erode(np.ascontiguousarray(inside).view(np.uint8), np.ones((2, 2), np.uint8))
    return int(cv2.connectedComponents(solid)[0]) - 1


def _hounsfield(
    scan: Scan, masks: Sequence[StoredMask], case: Case
) -> Iterator[tuple[float, ...] | None]:
    names = scan.sequences or case.settings.channel_names or case.settings.sequences or ()
    for index, channel in enumerate(np.moveaxis(scan.pixels, -1, 0)):
        name = canonical(names[index]).rstrip("0123456789") if index < len(names) else ""
        # Unnamed, CT shows by its air at -1000, or the padding below that.
        is_ct = name == "ct" if name else -3100 < channel.min() < -900 and 0 < channel.max() < 32768
        if not is_ct:
            yield None
            continue
        labelled = np.concatenate([channel[mask.values > 0] for mask in masks])
        yield tuple(np.percentile(labelled, [0.5, 99.5]).tolist()) if len(labelled) else ()


def digest_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:12]


def _thumbnail(scan: Scan) -> np.ndarray:
    plane = scan.pixels if scan.kind == "image" else scan.pixels[len(scan.pixels) // 2, ..., :1]
    black, white = unit_range(plane, absolute=True)
    plane = plane if plane.dtype == np.uint8 else plane.astype(np.float32)
    return (resize(plane, (THUMBNAIL_SIZE,) * 2).astype(np.float32) - black) / (white - black)
