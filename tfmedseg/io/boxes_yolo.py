"""Boxes from YOLO's text files: a class number, then shares of the image's sides."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.boxes import Boxes, Mark, parse_numbers

_LINE = re.compile(r"\s*\d+(\.0*)?(\s+[-+.,\deE]+){4,}\s*$")
_NAME_LISTS = ("classes.txt", "obj.names")
_ROUNDING = 1e-3


def text_lines(path: Path) -> list[str]:
    return path.read_text("utf-8-sig", "replace").splitlines()


def is_yolo(path: Path) -> bool:
    return bool(_LINE.match(next((line for line in text_lines(path) if line.strip()), "")))


def read_yolo(path: Path, image: str, class_names: Mapping[int, str]) -> Boxes:
    marks = []
    for number, line in enumerate(text_lines(path), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        index, *values = parse_numbers(line.split(), where)
        is_polygon = len(values) >= 6 and len(values) % 2 == 0
        is_whole = _LINE.match(line) and (len(values) == 4 or is_polygon)
        if not is_whole or max(abs(value - 0.5) for value in values) > 0.5 + _ROUNDING:
            raise InputError(
                f"{where}: expected a class number, then centre x, centre y, width and height "
                "(or a polygon) between 0 and 1. Correct it."
            )
        if class_names and int(index) not in class_names:
            raise InputError(f"{where}: class {index:g} has no name. Add it to the class list.")
        name, points = class_names.get(int(index), f"{index:g}"), np.reshape(values, (-1, 2))
        if is_polygon:
            marks.append(Mark.around(points, name))
        else:
            centre, sides = points
            marks.append(Mark((*(centre - sides / 2), *(centre + sides / 2)), name))
    return Boxes(path, image, marks, units="shares")


def read_class_names(files: list[Path]) -> dict[int, str]:
    """From the first `classes.txt`, `obj.names`, or YAML file with `names`."""
    import yaml

    for path in files:
        if path.name.lower() in _NAME_LISTS:
            return dict(enumerate(filter(None, map(str.strip, text_lines(path)))))
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                # The base loader keeps a class called "no" or "010" as it is written.
                document = yaml.load("\n".join(text_lines(path)), yaml.BaseLoader)
                if isinstance(document, dict) and (names := document.get("names")):
                    pairs = names.items() if isinstance(names, dict) else enumerate(names)
                    return {int(index): name.strip() for index, name in pairs}
            except (yaml.YAMLError, ValueError, AttributeError, RecursionError) as error:
                raise InputError(f"{path}: its class names cannot be read. Correct it.") from error
    return {}
