"""One labelled scan, and what is known about a data folder's faults."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from tfmedseg.data.names import folder_of, folder_split
from tfmedseg.data.settings import DataSettings
from tfmedseg.errors import InputError
from tfmedseg.io import Scan, Source, read_scan
from tfmedseg.io.masks import StoredMask, read_mask
from tfmedseg.io.scan import describe_shape
from tfmedseg.io.sequences import in_order, on_same_grid


class Drawing(Protocol):
    """An annotation that is not stored as pixels."""

    def draw(self, class_names: tuple[str, ...]) -> StoredMask: ...


@dataclass(frozen=True, eq=False)
class Case:
    """An image and the masks whose union is its truth."""

    source: Source
    masks: tuple[Path | Source | Drawing, ...]
    settings: DataSettings
    group: str | None = None
    split: str | None = None

    @classmethod
    def found(
        cls, source: Source, masks: tuple[Path | Source | Drawing, ...], settings: DataSettings
    ) -> "Case":
        """In the split that its folder names, if any."""
        return cls(source, masks, settings, split=folder_split(folder_of(source.name)))

    @property
    def name(self) -> str:
        return self.source.name

    def read_scan(self) -> Scan:
        scan = read_scan(self.source)
        named = tuple(self.settings.channel_names or self.settings.sequences or ())
        if scan.kind == "volume" and len(named) > 1 and not scan.sequences:
            scan = replace(scan, pixels=in_order(scan, named, len(named)), sequences=named)
            wanted = tuple(self.settings.sequences or named)
            scan = replace(scan, pixels=in_order(scan, wanted, len(wanted)), sequences=wanted)
        elif scan.kind == "volume" and self.settings.sequences and not scan.sequences:
            # There is nothing to choose from, so the one that is asked for must be all there is.
            own = tuple(self.settings.channel_names or ())
            in_order(replace(scan, sequences=own), self.settings.sequences, 1)
        spacing = self.settings.spacing(3 if scan.kind == "volume" else 2)
        return replace(scan, spacing=spacing) if spacing else scan

    def read_masks(self, scan: Scan) -> list[StoredMask]:
        """The masks as stored, once they are known to lie on the scan's grid."""
        names = tuple(self.settings.class_names or ())
        stored = (
            read_mask(mask) if isinstance(mask, Path | Source) else mask.draw(names)
            for mask in self.masks
        )
        return [on_grid_of(scan, mask) for mask in stored]


@dataclass
class Findings:
    """Problems stop a data set from loading; notes say what was decided for the user.

    Attributes:
        repeats: Pairs of cases that show the same, if drawing the split had to look for them.
    """

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    repeats: list[tuple[int, int]] | None = None

    def raise_problems(self, root: Path) -> None:
        if self.problems:
            more = len(self.problems) - 1
            rest = f" ({more} more; `tfmedseg inspect` on {root} lists them all.)" if more else ""
            raise InputError(self.problems[0] + rest)


def on_grid_of(scan: Scan, mask: StoredMask) -> StoredMask:
    """Reorders a volume's axes where both affines show the same grid; else they must match."""
    is_placed = scan.affine is not None and mask.affine is not None
    mask = replace(mask, values=on_same_grid(mask.values, mask.affine, scan, mask.name))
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
