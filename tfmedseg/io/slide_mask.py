"""A mask as large as a slide: compressed tiles on disk, and the pyramidal TIFF made of them."""

import math
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from tfmedseg.io.signature import SOFTWARE
from tfmedseg.io.slide import Box, boxes_over
from tfmedseg.io.write import CLASS_COLOURS

TILE = 256
_READ_BYTES = 1 << 22
_EMPTY = zlib.compress(bytes(TILE * TILE))


class Spool:
    """Byte strings in a temporary file without a name. Safe across threads.

    It lies in `folder`, since the system's own temporary folder may be memory.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def add(self, content: bytes) -> tuple[int, int]:
        with self._lock:
            return self._file.seek(0, 2), self._file.write(content)

    def get(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


class TiledPlane:
    """A uint8 image that is 0 wherever nothing was written, and costs nothing there."""

    def __init__(self, shape: tuple[int, int], spool: Spool) -> None:
        self.shape, self._spool = shape, spool
        # Each tile's start and length in the spool.
        self._places = np.zeros((*(math.ceil(side / TILE) for side in shape), 2), np.int64)
        self._half: TiledPlane | None = None

    def write(self, top: int, left: int, values: np.ndarray) -> None:
        """At multiples of `TILE`."""
        for box in boxes_over(values.shape[:2], TILE):
            part = values[box.top : box.bottom, box.left : box.right]
            if part.any():
                tile = np.zeros((TILE, TILE), np.uint8)
                tile[: box.shape[0], : box.shape[1]] = part
                packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
                packed = packer.compress(tile.data) + packer.flush()
                row, column = (top + box.top) // TILE, (left + box.left) // TILE
                self._places[row, column] = self._spool.add(packed)

    def read(self, box: Box) -> np.ndarray:
        top, left = box.top // TILE, box.left // TILE
        rows, columns = math.ceil(box.bottom / TILE) - top, math.ceil(box.right / TILE) - left
        values = np.zeros((rows, TILE, columns, TILE), np.uint8)
        places = self._places[top : top + rows, left : left + columns]
        for row, column in np.argwhere(places[..., 1]):
            tile = zlib.decompress(self._spool.get(*places[row, column]))
            values[row, :, column] = np.frombuffer(tile, np.uint8).reshape(TILE, TILE)
        return values.reshape(rows * TILE, -1)[box.within(Box(top * TILE, left * TILE, 0, 0))]

    def levels(self) -> Iterator["TiledPlane"]:
        """Itself, and then ever halved until one tile holds it. Write nothing after this."""
        yield self
        if max(self.shape) > TILE:
            self._half = self._half or self._halved()
            yield from self._half.levels()

    def overview(self, most_pixels: int) -> tuple[np.ndarray, int]:
        """The finest level that is small enough, and how many times smaller it is."""
        number, level = next(
            own for own in enumerate(self.levels()) if math.prod(own[1].shape) <= most_pixels
        )
        return np.ascontiguousarray(level.read(Box(0, 0, *level.shape))), 2**number

    def packed_tiles(self) -> Iterator[bytes]:
        for start, length in self._places.reshape(-1, 2):
            yield self._spool.get(start, length) if length else _EMPTY

    def _halved(self) -> "TiledPlane":
        height, width = (math.ceil(side / 2) for side in self.shape)
        half = TiledPlane((height, width), self._spool)
        for top, left in np.unique(np.argwhere(self._places[..., 1]) // 2 * TILE, axis=0).tolist():
            four = self.read(Box(2 * top, 2 * left, 2 * (top + TILE), 2 * (left + TILE)))
            half.write(top, left, four[::2, ::2])
        return half


def write_pyramid(file: BinaryIO, mask: TiledPlane, spacing: tuple[float, ...] | None) -> None:
    """Class indices with a palette, a level to a page, as OpenSlide takes a generic TIFF."""
    software = _signature(mask.packed_tiles())
    with tifffile.TiffWriter(tifffile.FileHandle(file, name="mask.tiff"), bigtiff=True) as tiff:
        for number, level in enumerate(mask.levels()):
            per_cm = [10 / (step * 2**number) for step in reversed(spacing or ())]
            tiff.write(
                level.packed_tiles(),
                shape=level.shape,
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="zlib",
                photometric="palette",
                colormap=CLASS_COLOURS.T.astype(np.uint16) * 257,
                subfiletype=int(number > 0),
                resolution=(per_cm[0], per_cm[1]) if spacing else None,
                resolutionunit="centimeter" if spacing else None,
                software=software,
                metadata=None,
            )


def is_as_written(path: Path) -> bool:
    """Whether `write_pyramid` wrote this mask, and nobody has edited it since."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        parts: Any = tiff.filehandle.read_segments(
            page.dataoffsets, page.databytecounts, sort=False, buffersize=_READ_BYTES
        )
        tiles = (content or b"" for content, _ in parts)
        return page.software.startswith(SOFTWARE) and page.software == _signature(tiles)


def _signature(tiles: Iterable[bytes]) -> str:
    checksum = 0
    for tile in tiles:
        checksum = zlib.crc32(tile, checksum)
    return f"{SOFTWARE} {checksum:08x}"
