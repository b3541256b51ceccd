"""Outlines as GeoJSON, in pixel coordinates: x right, y down, from the image's corner."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tfmedseg.io.atomic import atomic_file
from tfmedseg.io.signature import SOFTWARE

Feature = dict[str, Any]
Rings = list[list[list[int]]]

_HEAD = b'{"type": "FeatureCollection", "features": '
# Earlier versions put the signature first.
_HEADS = re.compile(
    rb'{"type": "FeatureCollection", (?:"software": "%s ([0-9a-f]{8})", )?"features": '
    % SOFTWARE.encode()
)
_CHUNK_BYTES = 1 << 20


def outline_features(mask: np.ndarray, class_names: Sequence[str], scale: int = 1) -> list[Feature]:
    return [
        feature(rings, name)
        for index, name in enumerate(class_names[1:], 1)
        for rings in polygons(mask == index, scale=scale)
    ]


def feature(
    rings: Rings, name: str, kind: str = "annotation", measurements: Mapping[str, float] = {}
) -> Feature:
    """With the properties that QuPath reads."""
    properties = {"objectType": kind, "classification": {"name": name}}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": {**properties, "measurements": measurements} if measurements else properties,
    }


def polygons(region: np.ndarray, origin: Sequence[int] = (0, 0), scale: int = 1) -> list[Rings]:
    """Each connected part's outer ring and then its holes, moved to `origin` (x, y) and scaled."""
    # OpenCV traces pixel centres. Tracing at twice the size and rounding gives pixel edges,
    # so that a polygon's area is exactly its pixel count.
    doubled = region.astype(np.uint8).repeat(2, axis=1).repeat(2, axis=0)
    offset = 2 * origin[0] + 1, 2 * origin[1] + 1
    contours, hierarchy = cv2.findContours(
        doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=offset
    )
    if not contours:
        return []
    rings, parents = [_ring(contour // 2 * scale) for contour in contours], hierarchy[0, :, 3]
    found = {index: [ring] for index, ring in enumerate(rings) if parents[index] < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            found[parent].append(ring)
    return list(found.values())


def write_features(path: Path, features: Iterable[Feature]) -> None:
    """Holds one feature at a time. The signature therefore comes last."""
    with atomic_file(path) as file:
        file.write(_HEAD + b"[")
        checksum, separator = zlib.crc32(b"["), b""
        for one in features:
            text, separator = separator + json.dumps(one, check_circular=False).encode(), b", "
            file.write(text)
            checksum = zlib.crc32(text, checksum)
        file.write(b"]" + _tail(zlib.crc32(b"]", checksum)))


def is_as_written(path: Path) -> bool:
    """Whether tfmedseg wrote this very file, without parsing what may be gigabytes."""
    with path.open("rb") as file:
        if not (head := _HEADS.match(file.read(2 * len(_HEAD) + len(_tail(0))))):
            return False
        left = path.stat().st_size - file.seek(head.end()) - (1 if head[1] else len(_tail(0)))
        checksum = 0
        for start in range(0, left, _CHUNK_BYTES):
            checksum = zlib.crc32(file.read(min(left - start, _CHUNK_BYTES)), checksum)
        return checksum == int(head[1], 16) if head[1] else file.read() == _tail(checksum)


def _tail(checksum: int) -> bytes:
    return f', "software": "{SOFTWARE} {checksum:08x}"}}'.encode()


def _ring(contour: np.ndarray) -> list[list[int]]:
    corners = contour.reshape(-1, 2)[::-1].tolist()
    kept = [own for own, last in zip(corners, [corners[-1], *corners], strict=False) if own != last]
    return [*kept, kept[0]]
