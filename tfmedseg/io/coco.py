"""COCO annotations as masks or boxes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.errors import InputError
from tfmedseg.io.boxes import Boxes, Mark
from tfmedseg.io.masks import StoredMask
from tfmedseg.io.read import decoding
from tfmedseg.io.scan import check_size


@dataclass(frozen=True, eq=False)
class Outlines:
    """One image's annotations: each is a category's name with COCO polygons or run lengths."""

    path: Path
    image: str
    shape: tuple[int, int]
    shapes: list[tuple[str, Any]]

    def draw(self, class_names: tuple[str, ...]) -> StoredMask:
        """Larger shapes first, so that an organ's outline cannot hide a lesion inside it."""
        from pycocotools import mask as coco_mask

        name = f"{self.path} ({self.image})"
        check_size(self.shape, 1, name)
        labels = np.zeros(self.shape, np.uint8)
        with decoding(self.path):
            runs = []
            for category, shape in self.shapes:
                if isinstance(shape, list):
                    shape = coco_mask.merge(coco_mask.frPyObjects(shape, *self.shape))
                elif isinstance(shape["counts"], list):
                    shape = coco_mask.frPyObjects(shape, *self.shape)
                runs.append((int(coco_mask.area(shape)), class_names.index(category), shape))
            for area, index, shape in sorted(runs, key=lambda run: -run[0]):
                if not area:
                    raise InputError(f"{name}: an outline covers no pixel. Correct or remove it.")
                labels[coco_mask.decode(shape) > 0] = index
        return StoredMask(name, labels)


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def has_outlines(document: Any) -> bool:
    """Else it is a file of boxes alone."""
    listed = document["annotations"] if isinstance(document["annotations"], list) else []
    return any(isinstance(item, dict) and item.get("segmentation") for item in listed)


def read_outlines(document: Any, path: Path) -> tuple[list[Outlines], list[str]]:
    """Every listed image's outlines, and the names of the categories in use, by id."""
    return _read(document, path, lambda annotation: _shape(annotation, path))


def read_boxes(path: Path, document: Any) -> list[Boxes]:
    def corners(annotation: dict[str, Any]) -> tuple[float, ...]:
        x, y, width, height = map(float, annotation["bbox"])
        return x, y, x + width, y + height

    return [
        Boxes(path, item.image, [Mark(box, name) for name, box in item.shapes], item.shape)
        for item in _read(document, path, corners)[0]
    ]


def _read(
    document: Any, path: Path, shape_of: Callable[[dict[str, Any]], Any]
) -> tuple[list[Outlines], list[str]]:
    try:
        categories = {
            str(item["id"]): item["name"].strip() or f"category {item['id']}"
            for item in document["categories"]
        }
        shapes = defaultdict(list)
        for annotation in document["annotations"]:
            category = categories[str(annotation["category_id"])]
            shapes[str(annotation["image_id"])].append((category, shape_of(annotation)))
        used = {category for listed in shapes.values() for category, _ in listed}
        outlines = [
            Outlines(
                path,
                image["file_name"].strip(),
                (int(image["height"]), int(image["width"])),
                shapes.pop(str(image["id"]), []),
            )
            for image in document["images"]
        ]
        if shapes or len({str(image["id"]) for image in document["images"]}) < len(outlines):
            raise InputError(
                f"{path}: image ids repeat, or an annotation names an unlisted one. Correct them."
            )
        by_id = sorted(categories, key=float)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path}: a COCO field is missing or malformed ({error}). Export it again."
        ) from error
    return outlines, [categories[key] for key in by_id if categories[key] in used]


def _shape(annotation: dict[str, Any], path: Path) -> Any:
    shape = annotation.get("segmentation")
    if isinstance(shape, list):
        shape = [[float(value) for value in ring] for ring in shape if len(ring) >= 6]
        if not all(1 < np.abs(ring).max() < 1e6 and len(ring) % 2 == 0 for ring in shape):
            shape = None
    if not shape:
        raise InputError(
            f"{path}: annotation {annotation.get('id')} has no usable outline, while others "
            "have one. Export polygons in pixels or masks for all, or boxes alone."
        )
    return shape
