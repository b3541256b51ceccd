"""Boxes from a table with a row for each lesion."""

import re
from dataclasses import replace
from pathlib import Path

from tfmedseg.errors import InputError
from tfmedseg.io.boxes import Boxes, Mark, parse_numbers
from tfmedseg.io.tables import read_table

# Each column's headings, without case or punctuation, best first.
_COLUMNS = {
    "left": "xmin x1 left x".split(),
    "top": "ymin y1 top y".split(),
    "right": "xmax x2 right".split(),
    "bottom": "ymax y2 bottom".split(),
    "width": "width w imagewidth".split(),
    "height": "height h imageheight".split(),
    "image": "image imagepath imagefile imagename filename file path imageid name id".split(),
    "class": "class classname label category".split(),
    "confidence": "confidence score".split(),
    "mask": "mask maskpath masks maskfile segmentation".split(),
}
_CORNERS = ("left", "top", "right", "bottom")
_EXTENTS = ("left", "top", "width", "height")


def read_box_table(path: Path) -> list[Boxes] | None:
    """None for a table of something else, such as predictions or a manifest of masks."""
    start = path.read_bytes()[:4096].replace(b"\0", b"").lower()
    # Other tables, such as clinical notes, may be in any state.
    if not re.search(rb"\b(x|x.?min|x.?1|left)\b", start):
        return None
    rows = read_table(path, _COLUMNS)
    if not rows or "image" not in rows[0] or rows[0].keys() & {"confidence", "mask"}:
        return None
    columns = next((own for own in (_CORNERS, _EXTENTS) if rows[0].keys() >= set(own)), None)
    if not columns:
        return None
    found: dict[str, Boxes] = {}
    # "Mass" and "mass" are one class, under its first spelling.
    classes = {name.casefold(): name for row in reversed(rows) if (name := row.get("class"))}
    for row in rows:
        where = f"{path}, line {row['line']}"
        if not row["image"]:
            raise InputError(f"{where}: the image is blank (merged cells save so). Fill it in.")
        shape = None
        if columns is _CORNERS and row.get("width") and row.get("height"):
            height, width = parse_numbers([row["height"], row["width"]], where)
            shape = round(height), round(width)
        boxes = found.setdefault(row["image"], Boxes(path, row["image"], shape=shape))
        if any(cells := [row[column] for column in columns]):
            left, top, right, bottom = parse_numbers(cells, where)
            if columns is _EXTENTS:
                right, bottom = left + right, top + bottom
            if classes and not row["class"]:
                raise InputError(f"{where}: the class is blank. Fill it in.")
            mark = Mark((left, top, right, bottom), classes.get(row.get("class", "").casefold()))
            found[row["image"]] = replace(boxes, marks=list(dict.fromkeys([*boxes.marks, mark])))
    return list(found.values())
