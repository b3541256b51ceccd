"""What the words in a path say: image or mask, which split, which case."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "ts"), "test"),
}
MASK_WORDS = frozenset(
    "mask masks gt gts groundtruth truth label labels lbl seg segs segmentation segmentations "
    "annotation annotations anno ann".split()
)
IMAGE_WORDS = frozenset("image images img imgs original originals input inputs".split())
AFFIX_WORDS = MASK_WORDS | {"pred", "preds", "prediction", "predicted"}
_FILLER_WORDS = AFFIX_WORDS | IMAGE_WORDS | {"ground"}


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """`imagesTr/Case_01` gives images, tr, case, 01."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", text))
    return tuple(re.findall(r"[0-9]+|[^\x00-\x40\x5b-\x60\x7b-\x7f]+", spaced.casefold()))


def identity(name_words: Iterable[str]) -> str:
    """What an image's name and its mask's have in common."""
    kept = (word for word in name_words if word not in _FILLER_WORDS)
    return "".join(f"{word}." if word.isdigit() else word for word in kept)


@lru_cache(maxsize=4096)
def folder_role(folder: str) -> str | None:
    """Gives "mask" or "image", by the innermost folder whose name says so."""
    for part in reversed(folder.split("/")):
        if MASK_WORDS.intersection(words(part)):
            return "mask"
        if IMAGE_WORDS.intersection(words(part)):
            return "image"
    return None


@lru_cache(maxsize=4096)
def folder_split(folder: str) -> str | None:
    for part in reversed(folder.split("/")):
        # Two letters alone are too easily someone's initials; `imagesTr` is not.
        spelled = [w for w in words(part) if len(w) > 2 or folder_role(part)]
        named = {SPLIT_WORDS[word] for word in spelled if word in SPLIT_WORDS}
        if named:
            return named.pop() if len(named) == 1 else "train" if "train" in named else None
    return None


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def base_of(name: str) -> str:
    return name.rpartition("/")[2]


def listing(items: Iterable[str], most: int = 10) -> str:
    items = list(items)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
