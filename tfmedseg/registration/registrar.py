"""A trained registration network, from files to a field on the fixed file's grid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfmedseg.data.case import on_grid_of
from tfmedseg.errors import InputError, UsageError
from tfmedseg.grid import Grid
from tfmedseg.inference import runtimes
from tfmedseg.io import Scan, Source, read_scan
from tfmedseg.io.discover import Location
from tfmedseg.io.masks import read_mask
from tfmedseg.io.scan import describe_shape
from tfmedseg.model_folder import ModelInfo, locate, read_info
from tfmedseg.registration.result import Registration
from tfmedseg.resize import resize

Volume = Location | Source | Scan | np.ndarray

PRESET = "hippocampus-registration"
# Beyond the training volumes' range by this factor, a scan shows some other anatomy.
_MOST_EXCESS = 1.5


@dataclass(frozen=True, eq=False)
class Prepared:
    """A scan with its pixels upright at the network's size."""

    scan: Scan
    grid: Grid
    small: np.ndarray


class Registrar:
    """Lays one volume onto another that shows the same anatomy in much the same frame.

    >>> Registrar.load("hippocampus-registration").register("moving.nii.gz", "fixed.nii.gz")
    """

    def __init__(self, info: ModelInfo, runtime: runtimes.Runtime) -> None:
        self.info, self.runtime = info, runtime

    @classmethod
    def load(cls, model: "Location | Registrar" = PRESET, runtime: str = "auto") -> "Registrar":
        """From a preset's name or a model folder."""
        if isinstance(model, Registrar):
            return model
        folder = locate(model)
        info = read_info(folder)
        if info.task != "registration":
            raise UsageError(
                f"{model}: this is a {info.task} model. Use {PRESET}, or train one with "
                "--model edd-net."
            )
        return cls(info, runtimes.open_runtime(folder, runtime))

    def register(
        self,
        moving: Volume | Prepared,
        fixed: Volume | Prepared,
        labels: Location | np.ndarray | None = None,
    ) -> Registration:
        """`labels` belong to the moving volume, and are carried over with it."""
        moving, fixed = self.prepare(moving), self.prepare(fixed)
        if labels is not None and not isinstance(labels, np.ndarray):
            labels = _read_labels(Path(labels), moving.scan)
        pair = self.info.preprocessing.standardise(np.concatenate([fixed.small, moving.small], -1))
        field = self.runtime(pair[np.newaxis])[0]
        return Registration(
            moving.scan, fixed.scan, _positions(moving.grid, fixed.grid, field), labels
        )

    def prepare(self, volume: Volume | Prepared) -> Prepared:
        """Reads and checks a volume once, for use in many pairs."""
        if isinstance(volume, Prepared):
            return volume
        if isinstance(volume, np.ndarray):
            volume = Scan(volume[..., None] if volume.ndim == 3 else volume, "volume")
        scan = volume if isinstance(volume, Scan) else read_scan(volume)
        require_volume(scan.name, scan.kind, scan.shape, scan.pixels.shape[-1])
        if scan.pixels.min() == scan.pixels.max():
            raise InputError(
                f"{scan.name}: it is blank, so nothing can be matched. Check the file."
            )
        steps, grid = self.info.preprocessing, Grid.of(scan, None)
        self._require_like_training(scan, grid)
        return Prepared(scan, grid, steps.scale(grid.upright(scan.pixels), steps.size))

    def _require_like_training(self, scan: Scan, grid: Grid) -> None:
        """Any volume would fit the network once resized, and get a field that means nothing."""
        known = self.info.settings.get("extents")
        if not (known and scan.spacing):
            return
        (least, most), own = np.array(known), np.multiply(scan.shape, scan.spacing)[list(grid.axes)]
        if (own < least / _MOST_EXCESS).any() or (own > most * _MOST_EXCESS).any():
            sizes = [describe_shape(tuple(map(round, sides))) for sides in (own, least, most)]
            raise InputError(
                f"{scan.name}: it spans {sizes[0]} mm, and the model was trained on volumes from "
                f"{sizes[1]} to {sizes[2]} mm. Crop it to the same anatomy, mend its voxel size, "
                "or train a model on volumes like it."
            )


def register(
    moving: Volume,
    fixed: Volume,
    model: Location | Registrar = PRESET,
    labels: Location | np.ndarray | None = None,
) -> Registration:
    """Lays `moving`, and its `labels` if given, onto `fixed`.

    >>> register("atlas.nii.gz", "patient.nii.gz", labels="atlas_labels.nii.gz").save("out/atlas")
    """
    return Registrar.load(model).register(moving, fixed, labels)


def unregistered(moving: Scan, fixed: Scan, labels: np.ndarray | None = None) -> Registration:
    """Where a network starts from: the moving volume's box stretched onto the fixed one's."""
    still = np.zeros((2, 2, 2, 3), np.float32)
    positions = _positions(Grid.of(moving, None), Grid.of(fixed, None), still)
    return Registration(moving, fixed, positions, labels)


def require_volume(name: object, kind: str, shape: tuple[int, ...], channels: int) -> None:
    if kind != "volume" or min(shape) < 2:
        raise InputError(
            f"{name}: registration takes volumes, and this {kind} is {describe_shape(shape)}. "
            "Give a NIfTI volume or the folder of a DICOM series."
        )
    if channels != 1:
        raise InputError(
            f"{name}: registration takes one sequence, and this has {channels}. Give one alone."
        )


def _positions(source: Grid, target: Grid, field: np.ndarray) -> np.ndarray:
    """`field` counts in the network's voxels, whose box is each scan's own."""
    shifts = resize(field / np.array(field.shape[:3], np.float32), target.shape)
    positions = np.empty((3, *target.as_stored(shifts).shape[:3]), np.float32)
    for axis, own in enumerate(np.indices(target.shape, np.float32, sparse=True)):
        share = (own + 0.5) / target.shape[axis] + shifts[..., axis]
        share = 1 - share if axis in source.flipped else share
        positions[source.axes[axis]] = target.as_stored(share * source.shape[axis] - 0.5)
    return positions


def _read_labels(path: Path, scan: Scan) -> np.ndarray:
    values = on_grid_of(scan, read_mask(path)).values
    whole = np.rint(values, dtype=np.result_type(values, np.float32))
    # Scaled storage leaves whole numbers a little off.
    if np.abs(values - whole).max() > 0.01 or not -(2**31) <= whole.min() <= whole.max() < 2**31:
        raise InputError(f"{path}: labels must be whole numbers. Give a label map, not an image.")
    return np.asarray(whole.astype(np.uint8 if 0 <= whole.min() <= whole.max() < 256 else np.int32))
