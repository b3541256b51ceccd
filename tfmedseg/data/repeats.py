"""Finds images that show the same frame again, also cropped, mirrored, captioned or compressed."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from tfmedseg.data.survey import Facts
from tfmedseg.parallel import ordered_map

_CANDIDATES = 8
_MIRRORED_CANDIDATES = 1
_COARSE_SIZE = 6
_MARGIN = 5
_LEAST_TEXTURE = 0.05
_LEAST_CORRELATION = 0.5
_MOST_FOR_ONE_TREE = 5000
_KD_FOREST = 1
_EFFORT = {"checks": 512}
_A_TASK = 256

_Candidate = tuple[int, int, int]  # Two positions, and -1 if one is mirrored.


def find_repeats(facts: Sequence[Facts]) -> list[tuple[int, int]]:
    """Pairs of positions. A tree proposes look-alikes, and their fine texture decides."""
    first_seen: dict[str, int] = {}
    pairs = {(first_seen.setdefault(fact.digest, i), i) for i, fact in enumerate(facts)}
    images = [index for index in first_seen.values() if facts[index].kind == "image"]
    if len(images) > 1:
        thumbnails = [facts[index].thumbnail for index in images]
        pairs |= {(images[a], images[b]) for a, b in _same_texture(thumbnails)}
    return sorted((a, b) for a, b in pairs if a != b)


def _same_texture(thumbnails: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    textures = [_texture(thumbnail) for thumbnail in thumbnails]
    centres = [texture[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] for texture in textures]
    is_flat = [centre.std() < _LEAST_TEXTURE for centre in centres]

    def matching(candidates: Sequence[_Candidate]) -> list[tuple[int, int]]:
        return [
            (a, b)
            for a, b, direction in candidates
            if not is_flat[b] and _match(textures[a], centres[b][:, ::direction])
        ]

    candidates = _look_alikes(np.stack([_coarse(thumbnail) for thumbnail in thumbnails]))
    parts = (candidates[at : at + _A_TASK] for at in range(0, len(candidates), _A_TASK))
    return itertools.chain.from_iterable(ordered_map(matching, parts))


def _look_alikes(coarse: np.ndarray) -> list[_Candidate]:
    nearest, found = _search_in(coarse.reshape(len(coarse), -1)), set()
    for direction, count in ((1, _CANDIDATES), (-1, _MIRRORED_CANDIDATES)):
        views = coarse[..., ::direction].reshape(len(coarse), -1)
        for own, others in enumerate(nearest(views, min(count + 1, len(coarse))).tolist()):
            found |= {(min(own, at), max(own, at), direction) for at in others if at != own}
    return sorted(found)


def _search_in(points: np.ndarray) -> Callable[[np.ndarray, int], np.ndarray]:
    """From queries and a count to the positions of about the nearest points."""
    if len(points) <= _MOST_FOR_ONE_TREE:
        from scipy.spatial import KDTree

        tree = KDTree(points)
        return lambda queries, count: tree.query(queries, count, eps=1)[1]
    # One tree ends up visiting most points for each query. A random forest visits a fixed number.
    order = np.lexsort(points.T)  # So that the files' names do not matter.
    cv2.setRNGSeed(0)
    forest = cv2.flann.Index(points[order], {"algorithm": _KD_FOREST, "trees": 4})
    return lambda queries, count: order[forest.knnSearch(queries, count, params=_EFFORT)[0]]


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


def _match(texture: np.ndarray, centre: np.ndarray) -> bool:
    scores = cv2.matchTemplate(texture, centre, cv2.TM_CCOEFF_NORMED)
    return bool(scores.max() > _LEAST_CORRELATION)
