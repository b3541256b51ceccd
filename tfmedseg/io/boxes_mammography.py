"""Masses from INbreast's XML files and from the table of MIAS."""

import plistlib
import re
from pathlib import Path

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.boxes import Boxes, Mark, parse_numbers
from tfmedseg.io.boxes_yolo import text_lines

MASS = "mass"
_MIAS_ROW = re.compile(r"\s*mdb\d{3}\s+[FGD]\s+[A-Z]{4}\b")
# Circumscribed, spiculated and ill-defined. The other findings are no masses.
_MIAS_MASSES = ("CIRC", "SPIC", "MISC")
_MIAS_SHAPE = (1024, 1024)


def is_osirix(path: Path) -> bool:
    return b"<plist" in path.read_bytes()[:1024].replace(b"\0", b"")


def read_osirix(path: Path, image: str) -> Boxes:
    """The regions named Mass, with their outlines."""
    try:
        document = plistlib.loads(path.read_bytes().lstrip(), fmt=plistlib.FMT_XML)
        rings = [
            np.array([parse_numbers(p.strip("() \n").split(","), str(path)) for p in points])
            for page in document["Images"]
            for region in page["ROIs"]
            if region.get("Name", "").strip().casefold() == MASS
            for points in [region["Point_px"]]
        ]
        marks = [Mark.around(ring.reshape(len(ring), 2), MASS) for ring in rings]
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path}: this is no whole OsiriX export of regions ({error}). Export it again."
        ) from error
    return Boxes(path, image, marks)


def read_mias(path: Path) -> tuple[list[Boxes], list[str]]:
    """Each film's masses, and the films with a mass that the table gives no place for."""
    marks: dict[str, list[Mark]] = {}
    unplaced = []
    for number, line in enumerate(text_lines(path), 1):
        if not _MIAS_ROW.match(line):
            continue
        film, _, finding, *rest = line.split()
        own = marks.setdefault(film, [])
        if finding in _MIAS_MASSES and len(rest) < 4:
            unplaced.append(film)
        elif finding in _MIAS_MASSES:
            x, y, radius = parse_numbers(rest[1:4], f"{path}, line {number}")
            own.append(Mark((x - radius, y - radius, x + radius, y + radius), MASS))
    placed = (film for film in marks if film not in unplaced)
    return [Boxes(path, film, marks[film], _MIAS_SHAPE, "upward") for film in placed], unplaced
