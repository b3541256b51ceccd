"""PNG, JPEG, TIFF, BMP, PGM and their kin."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, ImageSequence, TiffImagePlugin

from tfmedseg.errors import InputError
from tfmedseg.io.microscopy import described_microns
from tfmedseg.io.scan import MAX_PIXELS, Scan, check_size

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "GIF", "WEBP")
_PLAIN_MODES = ("L", "P", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
# What screens, cameras and printers write without having measured anything.
_HIGHEST_SCREEN_DPI = 200
_PRINT_DPI = {220, 314, 330, *range(24, 9601, 24), *range(50, 9601, 50)}

# `check_size` applies our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Raster(NamedTuple):
    """A decoded file, upright. `pixels` holds indices where there is a `palette` (RGBA rows)."""

    pixels: np.ndarray
    palette: np.ndarray | None
    is_stack: bool
    is_lossy: bool
    spacing: tuple[float, float] | None
    software: str


def decode(path: Path) -> Raster:
    try:
        # Given a path, Pillow maps a rotated TIFF's pixels with the wrong width.
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
            return _decoded(image, path)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: the image is past the limit of {MAX_PIXELS:,} pixels. Crop or shrink it."
        ) from error


def _decoded(image: ImageFile.ImageFile, path: Path) -> Raster:
    pages = _count_pages(image)
    check_size(image.size[::-1], pages, path)
    spacing = _spacing(image)
    is_lossy = image.format in ("JPEG", "MPO") or image.info.get("compression") == "jpeg"
    if pages > 1:
        is_gif = image.format == "GIF"  # Its frames change mode after the first.
        frames = ImageSequence.Iterator(image)
        pixels = np.stack([_pixels(page.convert("RGB") if is_gif else page) for page in frames])
    elif _is_deep_colour(image):
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
        pixels = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags), np.uint16)
    else:
        ImageOps.exif_transpose(image, in_place=True)
        pixels = _pixels(image)
    return Raster(
        pixels, _palette(image), pages > 1, is_lossy, spacing, str(image.info.get("Software"))
    )


def read_raster(path: Path) -> Scan:
    raster = decode(path)
    pixels = raster.pixels if raster.palette is None else raster.palette[raster.pixels[..., 0]]
    if raster.is_stack:
        return Scan(pixels[..., :3], "volume", files=(path,))
    return Scan(pixels[..., :3], spacing=raster.spacing, files=(path,))


def _count_pages(image: ImageFile.ImageFile) -> int:
    """Thumbnails and pyramid levels are not pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return 1
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return len(sizes) if len(set(sizes)) == 1 else 1


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Pillow keeps only the high byte of 16-bit colour, which ruins 12 bits inside 16."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF", "PPM"):
        return False
    return any(";16" in str(tile.args) or tile.codec_name == "ppm" for tile in image.tile)


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode not in _PLAIN_MODES:
        image = image.convert({"1": "L", "LA": "RGBA", "PA": "RGBA"}.get(image.mode, "RGB"))
    pixels = np.asarray(image)
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))


def _palette(image: Image.Image) -> np.ndarray | None:
    if image.mode != "P":
        return None
    image.apply_transparency()
    colours = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    return np.pad(colours, [(0, 256 - len(colours)), (0, 0)])


def _spacing(image: Image.Image) -> tuple[float, float] | None:
    if image.format not in ("PNG", "TIFF"):
        return None
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags, names = image.tag_v2, Image.ExifTags.Base
        text = str(tags.get(names.ImageDescription, ""))
        axes = (("y", names.YResolution), ("x", names.XResolution))
        down, across = (described_microns(text, a, float(tags.get(tag, 0))) for a, tag in axes)
        if 0 < down < math.inf and 0 < across < math.inf:
            return down / 1000, across / 1000
    across, down = (float(dpi) for dpi in image.info.get("dpi", (0, 0)))
    if not (_is_measured(across) and _is_measured(down)):
        return None
    is_turned = image.getexif().get(Image.ExifTags.Base.Orientation, 1) > 4
    return (25.4 / across, 25.4 / down) if is_turned else (25.4 / down, 25.4 / across)


def _is_measured(dpi: float) -> bool:
    if not 0 < dpi < math.inf:
        return False
    is_whole = abs(dpi - round(dpi)) < 0.05
    if is_whole and dpi > 1 and round(dpi) % 127 == 0:
        return True  # A round number of pixels a millimetre.
    return dpi > _HIGHEST_SCREEN_DPI + 1 and round(dpi) not in _PRINT_DPI
