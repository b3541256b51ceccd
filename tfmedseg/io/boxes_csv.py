"""Boxes from a table with a row for each lesion."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from tfmedseg.errors import InputError
from tfmedseg.io.boxes import Boxes, Mark, parse_numbers
from tfmedseg.io.tables import CASE_COLUMNS, read_table

_COLUMNS = {
    "left": "xmin x1 left x".split(),
    "top": "ymin y1 top y".split(),
    "right": "xmax x2 right".split(),
    "bottom": "ymax y2 bottom".split(),
    "width": "width w imagewidth".split(),
    "height": "height h imageheight".split(),
    "class": "class classname label category".split(),
    "confidence": "confidence score".split(),
    **CASE_COLUMNS,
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
    _refuse_thousands([row[column] for row in rows for column in columns], path)
    found: dict[str, Boxes] = {}
    # "Mass" and "mass" are one class, under its first spelling.
    classes = {_folded(name): name for row in reversed(rows) if (name := row.get("class"))}
    filled = [name for name in ("patient", "split") if any(row.get(name) for row in rows)]
    for row in rows:
        where = f"{path}, line {row['line']}"
        if blank := next((name for name in ("image", *filled) if not row[name]), None):
            raise InputError(f"{where}: the {blank} is blank (merged cells save so). Fill it in.")
        own = _without_marks(row, path, where, has_shape=columns is _CORNERS)
        boxes = found.setdefault(own.image, own)
        if (own.patient, own.split) != (boxes.patient, boxes.split):
            raise InputError(f"{where}: {own.image} has another patient or split above. Keep one.")
        if any(cells := [row[column] for column in columns]):
            left, top, right, bottom = parse_numbers(cells, where)
            if columns is _EXTENTS:
                right, bottom = left + right, top + bottom
            if classes and not row["class"]:
                raise InputError(f"{where}: the class is blank. Fill it in.")
            mark = Mark((left, top, right, bottom), classes.get(_folded(row.get("class", ""))))
            found[row["image"]] = replace(boxes, marks=list(dict.fromkeys([*boxes.marks, mark])))
    return list(found.values())


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _refuse_thousands(cells: list[str], path: Path) -> None:
    """Among whole numbers, 1,250 would be read as a pixel and a quarter."""
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    if marked and all(re.fullmatch(r"[1-9][.,]\d{3}", cell) for cell in marked):
        raise InputError(
            f"{path}: {marked[0]} seems to have a thousands separator. Save the numbers without."
        )


def _without_marks(row: dict[str, str], path: Path, where: str, has_shape: bool) -> Boxes:
    shape = None
    if has_shape and row.get("width") and row.get("height"):
        height, width = parse_numbers([row["height"], row["width"]], where)
        shape = round(height), round(width)
    patient, split = row.get("patient") or None, row.get("split", "").casefold() or None
    return Boxes(path, row["image"], shape=shape, patient=patient, split=split)
