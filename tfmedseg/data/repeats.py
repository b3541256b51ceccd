"""Finds images that show the same frame again, also cropped, mirrored, captioned or compressed."""

from collections.abc import Sequence

import cv2
import numpy as np

from tfmedseg.data.survey import Facts

_CANDIDATES = 8
_MIRRORED_CANDIDATES = 1
_COARSE_SIZE = 6
_MARGIN = 5
_LEAST_CORRELATION = 0.5


def find_repeats(facts: Sequence[Facts]) -> list[tuple[int, int]]:
    """Pairs of positions. A tree proposes look-alikes, and their fine texture decides."""
    from scipy.spatial import KDTree

    first_seen: dict[str, int] = {}
    pairs = {(first_seen.setdefault(fact.digest, i), i) for i, fact in enumerate(facts)}
    images = [index for index in first_seen.values() if facts[index].kind == "image"]
    if len(images) > 1:
        coarse = np.stack([_coarse(facts[index].thumbnail) for index in images])
        tree = KDTree(coarse.reshape(len(images), -1))
        textures = {index: _texture(facts[index].thumbnail) for index in images}
        for direction, count in ((1, _CANDIDATES), (-1, _MIRRORED_CANDIDATES)):
            views = coarse[..., ::direction].reshape(len(images), -1)
            # Approximate neighbours keep the search near linear in the number of images.
            _, nearest = tree.query(views, min(count + 1, len(images)), eps=1)
            candidates = {
                (min(index, images[other]), max(index, images[other]))
                for index, others in zip(images, nearest, strict=True)
                for other in others
            }
            pairs |= {
                (a, b)
                for a, b in candidates
                if a != b and _match(textures[a], textures[b][:, ::direction])
            }
    return sorted((a, b) for a, b in pairs if a != b)


def _coarse(thumbnail: np.ndarray) -> np.ndarray:
    size = (_COARSE_SIZE, _COARSE_SIZE)
    values = cv2.resize(thumbnail.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    values = values - values.mean()
    return np.asarray(values / (np.linalg.norm(values) + 1e-6))


def _texture(thumbnail: np.ndarray) -> np.ndarray:
    """Local contrast, evened out so that a shared frame or outline cannot dominate."""
    image = thumbnail.astype(np.float32)
    detail = image - cv2.GaussianBlur(image, (0, 0), 1.5)
    return np.asarray(detail / np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 2.0) + 4))


def _match(first: np.ndarray, second: np.ndarray) -> bool:
    centre = second[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    if centre.std() < 0.05:
        return False
    return bool(cv2.matchTemplate(first, centre, cv2.TM_CCOEFF_NORMED).max() > _LEAST_CORRELATION)
