"""Streams a whole slide through a tiled model, in memory that does not grow with the slide."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfmedseg.errors import UsageError
from tfmedseg.inference import melanoma as tumour
from tfmedseg.inference.inputs import PixelSize
from tfmedseg.inference.nuclei import confidence_of, microns, tumour_share
from tfmedseg.inference.progress import with_bar
from tfmedseg.inference.segmentation import draw_classes
from tfmedseg.inference.slide_blocks import Blocks
from tfmedseg.inference.slide_melanoma import melanoma_outlines
from tfmedseg.inference.slide_objects import SlideMask, StoredRegions
from tfmedseg.io import Scan
from tfmedseg.io.atomic import atomic_file
from tfmedseg.io.geojson import Feature, write_features
from tfmedseg.io.scan import spacing_from
from tfmedseg.io.slide import Box, Slide
from tfmedseg.io.slide_mask import Spool, TiledPlane, write_pyramid
from tfmedseg.io.write import require_replaceable, write_picture
from tfmedseg.parallel import ordered_map
from tfmedseg.resize import resize, resize_labels

if TYPE_CHECKING:
    from tfmedseg.inference.segmenter import Segmenter

SUFFIXES = {
    "mask": ".tiff",
    "outlines": ".geojson",
    "overlay": ".overlay.png",
    "melanoma": ".melanoma.geojson",
}
_OVERLAY_PIXELS = 9_000_000
# One is read and stitched while the other is in the network, which spreads over all cores.
_BLOCKS_AT_ONCE = 2


@dataclass(frozen=True, eq=False)
class SlideResult:
    """What was found, and the `files` that hold it, by the names in `SUFFIXES`."""

    files: dict[str, Path]
    regions: StoredRegions
    class_names: tuple[str, ...]

    @property
    def counts(self) -> dict[str, int]:
        return {name: self.regions.counts[name] for name in self.class_names[1:]}

    @property
    def tumour_share(self) -> float | None:
        return tumour_share(self.counts, self.class_names)


def segment_slide(
    segmenter: "Segmenter",
    path: Path,
    out_stem: Path,
    pixel_size: PixelSize = None,
    overlay: bool = False,
    progress: bool = False,
    melanoma: bool | tumour.MelanomaSizes = False,
) -> SlideResult:
    """Writes `out_stem`.tiff, a pyramid of class indices, and `out_stem`.geojson, for QuPath.

    Args:
        pixel_size: Millimetres, in place of what the file says.
        overlay: Also draws the mask on an overview of the slide.
        progress: Shows a bar, in a terminal.
        melanoma: Also outlines the regions that tumour nuclei fill.
    """
    info, steps = segmenter.info, segmenter.info.preprocessing
    if not steps.tiling or steps.rank != 2:
        raise UsageError(f"{path}: slides need a model trained on patches. Use one such as nuclei.")
    unasked = {"overlay": not overlay, "melanoma": not melanoma}
    files = {n: Path(f"{out_stem}{end}") for n, end in SUFFIXES.items() if not unasked.get(n)}
    source = Scan(np.zeros((1, 1, 1)), files=(path,))
    for file in files.values():
        require_replaceable(file, source, overwrite=False)

    with closing(Slide(path)) as slide, atomic_file(files["mask"]) as tiff:
        spacing = slide.spacing if pixel_size is None else spacing_from(pixel_size, 2)
        assumed = spacing or steps.tiling.spacing
        if melanoma:
            tumour.require_melanoma_model(info.class_names, assumed)
        shrink = microns(steps.tiling.spacing or assumed) / microns(assumed)
        plan = Blocks.of(slide, steps, microns(assumed), shrink)
        blocks, spool = list(plan), Spool(out_stem.parent)
        planes = TiledPlane(slide.shape, spool), TiledPlane(slide.shape, spool)
        mask = SlideMask(*planes, info.class_names, spacing)
        track = partial(with_bar, total=len(blocks), shown=progress)
        segment = partial(_segment_block, segmenter, slide, plan, mask)
        for _ in track(ordered_map(segment, blocks, _BLOCKS_AT_ONCE), "Segmenting tissue"):
            pass
        write_pyramid(tiff, mask.classes, spacing)

        regions = StoredRegions(Spool(out_stem.parent))

        def outlines() -> Iterator[Feature]:
            split = partial(mask.nuclei, microns=microns(assumed))
            parts = ordered_map(split, blocks, 1) if info.splits_nuclei else [mask.areas()]
            for own, features in track(parts, "Outlining"):
                regions.extend(own)
                yield from features

        write_features(files["outlines"], outlines())
        if melanoma and assumed:
            sizes = tumour.MelanomaSizes() if melanoma is True else melanoma
            write_features(files["melanoma"], melanoma_outlines(mask, assumed, sizes))
        if overlay:
            small, scale = mask.classes.overview(_OVERLAY_PIXELS)
            picture = draw_classes(slide.shrunk(scale), small, len(info.class_names))
            write_picture(files["overlay"], picture, source)
        # Hours may have passed since the first look.
        require_replaceable(files["mask"], source, overwrite=False)
    return SlideResult(files, regions, info.class_names)


def _segment_block(
    segmenter: "Segmenter", slide: Slide, plan: Blocks, mask: SlideMask, block: Box
) -> None:
    classes, confidence = np.zeros((2, *block.shape), np.uint8)
    for piece in plan.pieces(block):
        seen = piece.grown(plan.context, slide.shape)
        pixels = slide.read(seen, plan.shrink)
        level = np.divide(seen.shape, pixels.shape[:2])
        spacing = mask.spacing and tuple((level * mask.spacing).tolist())
        result = segmenter.predict(Scan(pixels, spacing=spacing, files=(slide.path,)))
        certainty = (confidence_of(result.probabilities) * 255 + 0.5).astype(np.uint8)
        there, here = piece.within(block), piece.within(seen)
        classes[there] = resize_labels(result.mask, seen.shape)[here]
        confidence[there] = resize(certainty[..., None], seen.shape)[..., 0][here]
    mask.classes.write(block.top, block.left, classes)
    mask.confidence.write(block.top, block.left, confidence * (classes > 0))
