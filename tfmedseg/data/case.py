"""One labelled scan, and what is known about a data folder's faults."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tfmedseg.data.names import folder_of, folder_split
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Scan, Source, read_scan
from tfmedseg.io.coco import Outlines
from tfmedseg.io.masks import StoredMask, read_mask
from tfmedseg.io.scan import describe_shape

_MILLIMETRE_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Case:
    """An image and the masks whose union is its truth."""

    source: Source
    masks: tuple[Path | Outlines, ...]
    settings: DataSettings
    group: str | None = None
    split: str | None = None

    @classmethod
    def found(
        cls, source: Source, masks: tuple[Path | Outlines, ...], settings: DataSettings
    ) -> "Case":
        """In the split that its folder names, if any."""
        return cls(source, masks, settings, split=folder_split(folder_of(source.name)))

    @property
    def name(self) -> str:
        return self.source.name

    def read_scan(self) -> Scan:
        scan = read_scan(self.source)
        spacing = self.settings.spacing(3 if scan.kind == "volume" else 2)
        return replace(scan, spacing=spacing) if spacing else scan

    def read_masks(self, scan: Scan) -> list[StoredMask]:
        """The masks as stored, once they are known to lie on the scan's grid."""
        names = tuple(self.settings.class_names or ())
        stored = (
            mask.draw(names) if isinstance(mask, Outlines) else read_mask(mask)
            for mask in self.masks
        )
        return [on_grid_of(scan, mask) for mask in stored]


@dataclass
class Findings:
    """Problems stop a data set from loading; notes say what was decided for the user."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def raise_problems(self, root: Path) -> None:
        if self.problems:
            more = len(self.problems) - 1
            rest = f" ({more} more; `tfmedseg inspect` on {root} lists them all.)" if more else ""
            raise InputError(self.problems[0] + rest)


def on_grid_of(scan: Scan, mask: StoredMask) -> StoredMask:
    """Reorders a volume's axes where both affines show the same grid; else they must match."""
    is_placed = scan.affine is not None and mask.affine is not None
    if scan.affine is not None and mask.affine is not None and mask.values.ndim == 3:
        from nibabel import orientations

        turn = orientations.ornt_transform(
            orientations.io_orientation(mask.affine), orientations.io_orientation(scan.affine)
        )
        affine = mask.affine @ orientations.inv_ornt_aff(turn, mask.values.shape)
        mask = replace(mask, values=orientations.apply_orientation(mask.values, turn))
        if not np.allclose(affine, scan.affine, rtol=1e-4, atol=_MILLIMETRE_TOLERANCE):
            raise InputError(
                f"{mask.name}: its geometry (origin, spacing or orientation) differs from that "
                f"of {scan.name}. Resample the mask onto the image's grid."
            )
    if mask.values.shape == (*scan.shape, 1) and (is_placed or mask.is_predicted):
        mask = replace(mask, values=mask.values[..., 0])
    if mask.values.shape != scan.shape:
        is_turned = mask.values.shape == scan.shape[::-1]
        raise InputError(
            f"{mask.name}: its size, {describe_shape(mask.values.shape)}, differs from that of "
            f"{scan.name}, {describe_shape(scan.shape)}. Save the mask at the image's size"
            + (", the way up that the image is shown (EXIF rotation counts)." if is_turned else ".")
        )
    return mask
