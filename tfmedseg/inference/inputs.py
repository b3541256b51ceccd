"""From whatever a caller gives to a scan that a model can take."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io import Scan, Source, find_scans, read_scan
from tfmedseg.io.discover import Location
from tfmedseg.io.scan import describe_shape, spacing_from
from tfmedseg.io.sequences import (
    count_numbered,
    in_order,
    join_sequences,
    listed_sequences,
    stacked,
)
from tfmedseg.io.tables import read_json
from tfmedseg.preprocessing import Preprocessing

Input = Location | np.ndarray | Scan | Source | Mapping[str, Location]
PixelSize = float | Sequence[float] | None


def sources_for(sequences: Sequence[str], root: Path, skip: Path | None = None) -> list[Source]:
    """The scans at `root`, with a model's `sequences` joined case by case."""
    sources = find_scans(root, skip)
    if not sequences:
        return sources
    # More numbers than sequences count cases.
    numbered = _listed_near(root) or (
        sequences if count_numbered(sources) <= len(sequences) else ()
    )
    return join_sequences(sources, sequences, numbered)[0]


def scan_for(steps: Preprocessing, source: Input, pixel_size: PixelSize) -> Scan:
    scan = _read(steps, source)
    if steps.rank == 2 and (scan.kind == "volume" or scan.pixels.shape[-1] not in (1, 3)):
        raise InputError(
            f"{scan.name}: this is a volume or stack ({describe_shape(scan.shape)}), and the "
            "model takes 2D images, grey or with RGB last. Give one plane at a time."
        )
    if steps.rank == 3:
        if scan.kind != "volume" or 1 in scan.shape:
            raise InputError(
                f"{scan.name}: this is no volume ({describe_shape(scan.shape)}), and the model "
                "takes volumes. Give a NIfTI file or a whole DICOM series."
            )
        pixels = in_order(scan, steps.sequences, steps.channels)
        scan = replace(scan, pixels=pixels, sequences=steps.sequences)
    return (
        scan if pixel_size is None else replace(scan, spacing=spacing_from(pixel_size, steps.rank))
    )


def _read(steps: Preprocessing, source: Input) -> Scan:
    if isinstance(source, Scan):
        return source
    if isinstance(source, Mapping):
        return stacked({name: read_scan(path) for name, path in source.items()})
    if isinstance(source, str | PathLike):
        found = sources_for(steps.sequences, Path(source)) if steps.sequences else []
        return _read(steps, found[0]) if len(found) == 1 else read_scan(source)
    if isinstance(source, Source):
        scan = read_scan(source)
        is_unnamed = steps.sequences and not scan.sequences
        listed = _listed_near(Path(source.files[0])) if is_unnamed else ()
        return replace(scan, sequences=listed) if len(listed) == scan.pixels.shape[-1] else scan
    if steps.rank == 3 and np.ndim(source) == 3 and np.shape(source)[-1] > 4:
        return Scan(np.asarray(source)[..., None], "volume")
    return Scan.from_array(source)


def _listed_near(path: Path) -> tuple[str, ...]:
    """What the data set's own `dataset.json` calls the numbered channels."""
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    for file in (folder / "dataset.json", folder.parent / "dataset.json"):
        if file.is_file():
            return tuple(listed_sequences(read_json(file), file) or ())
    return ()
