"""PNG, JPEG, TIFF, BMP, PGM and their kin."""

import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, ImageSequence

from tfmedseg.errors import InputError
from tfmedseg.io.scan import MAX_PIXELS, Scan, check_size

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "GIF", "WEBP")
_PLAIN_MODES = ("L", "P", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
# What screens, cameras and printers write without having measured anything.
_HIGHEST_SCREEN_DPI = 200
_PRINT_DPI = (216, 220, 240, 250, 288, 300, 314, 330, 350, 360, 400, 480, 500, 600, 720, 1000, 1200)

# `check_size` applies our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Raster(NamedTuple):
    """A decoded file, upright. `pixels` holds indices where there is a `palette` (RGBA rows)."""

    pixels: np.ndarray
    palette: np.ndarray | None
    is_stack: bool
    is_lossy: bool
    spacing: tuple[float, float] | None


def decode(path: Path) -> Raster:
    try:
        opened = Image.open(path, formats=FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: the image is past the limit of {MAX_PIXELS:,} pixels. Crop or shrink it."
        ) from error
    with opened as image:
        pages = _count_pages(image)
        check_size(image.size[::-1], pages, path)
        spacing = _spacing(image)
        is_lossy = image.format in ("JPEG", "MPO") or image.info.get("compression") == "jpeg"
        if pages > 1:
            pixels = np.stack([_pixels(page) for page in ImageSequence.Iterator(image)])
        elif _is_deep_colour(image):
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
            pixels = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags), np.uint16)
        else:
            ImageOps.exif_transpose(image, in_place=True)
            pixels = _pixels(image)
        return Raster(pixels, _palette(image), pages > 1, is_lossy, spacing)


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
    across, down = (float(dpi) for dpi in image.info.get("dpi", (0, 0)))
    if not min(across, down) > _HIGHEST_SCREEN_DPI + 1 or round(across) in _PRINT_DPI:
        return None
    is_turned = image.getexif().get(Image.ExifTags.Base.Orientation, 1) > 4
    return (25.4 / across, 25.4 / down) if is_turned else (25.4 / down, 25.4 / across)
