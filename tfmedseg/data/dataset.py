"""A checked data set and its splits."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tfmedseg.data.augment import Augmentation
from tfmedseg.data.case import Case
from tfmedseg.data.fingerprint import Fingerprint
from tfmedseg.data.labels import LabelMap
from tfmedseg.data.names import SPLITS, words
from tfmedseg.data.patches import PatchSampler
from tfmedseg.data.sampler import Sampler
from tfmedseg.data.survey import Facts
from tfmedseg.errors import InputError, UsageError
from tfmedseg.io import Scan
from tfmedseg.io.boxes import Boxes
from tfmedseg.io.sequences import in_order
from tfmedseg.model_folder import ModelInfo
from tfmedseg.preprocessing import Preprocessing, Tiling

_SIDES = {"left", "right", "l", "r", "lt", "rt"}


@dataclass(frozen=True, eq=False)
class Example:
    """A case with its place in the data set.

    Attributes:
        group: Shared by one patient's images, and by repeats where the split is ours.
        is_split_given: The folder named the split; it was not drawn here.
    """

    root: Path
    case: Case
    facts: Facts
    label_map: LabelMap
    split: str
    group: int
    is_split_given: bool

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def classes(self) -> frozenset[int]:
        return self.label_map.classes_in(self.facts.masks)

    def read(self) -> tuple[Scan, np.ndarray]:
        """The scan, and its truth as class indices."""
        scan = self.case.read_scan()
        return scan, self.label_map.apply(self.case.read_masks(scan))


@dataclass(eq=False)
class Dataset:
    """What `load_dataset` gives: `train`, `val` and `test`.

    Attributes:
        notes: What was decided or passed over while loading.
        prepared: Each preprocessing that `batches` has applied, for `Segmenter.from_model`.
    """

    examples: Sequence[Example] = field(repr=False)
    class_names: tuple[str, ...]
    notes: Sequence[str] = field(default=(), repr=False)
    prepared: list[Preprocessing] = field(default_factory=list, repr=False)

    @property
    def train(self) -> "Split":
        return Split(self, "train")

    @property
    def val(self) -> "Split":
        return Split(self, "val")

    @property
    def test(self) -> "Split":
        return Split(self, "test")

    @property
    def num_classes(self) -> int:
        """A model's `num_classes` for this data: 1 for a lesion against background."""
        return 1 if len(self.class_names) == 2 else len(self.class_names)

    @property
    def channels(self) -> int:
        return self.fingerprint.channels

    @property
    def has_boxes(self) -> bool:
        return any(isinstance(mask, Boxes) for e in self.examples for mask in e.case.masks)

    @property
    def roots(self) -> list[Path]:
        return list(dict.fromkeys(example.root for example in self.examples))

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of([example.facts for example in self.train or self.examples])

    def __len__(self) -> int:
        return len(self.examples)

    def prepared_for(self, input_shape: tuple[int | None, ...]) -> Preprocessing:
        """The preprocessing of the latest batches that a model of this shape can have taken."""
        for steps in reversed(self.prepared):
            if steps.fits(input_shape):
                return steps
        *size, channels = input_shape
        if None in size or channels not in (1, 3, self.channels):
            raise UsageError(
                f"A model of input shape {input_shape} was not fitted on this data's batches. "
                "Pass the `preprocessing` that it needs."
            )
        return self.fingerprint.preprocessing(tuple(side or 0 for side in size), channels)

    def augmentation(self, patches: bool = False) -> Augmentation:
        """Changes that suit this data."""
        # A mirror would swap classes such as the left and the right kidney.
        mirror = not any(_SIDES & set(words(name)) for name in self.class_names)
        if self.fingerprint.is_volume:
            return Augmentation(rotation=12, zoom=1.15, stretch=1.15, mirror=mirror)
        if patches:
            return Augmentation(upright=False, rotation=45, stain=True, mirror=mirror)
        return Augmentation(upright=not self.fingerprint.is_colour, mirror=mirror)

    def describe_model(self, architecture: str, preprocessing: Preprocessing) -> ModelInfo:
        """The record of a model that is trained on this data."""
        cases = {name: [case.facts.digest for case in Split(self, name)] for name in SPLITS}
        fingerprint = asdict(self.fingerprint)
        return ModelInfo(
            architecture,
            self.class_names,
            preprocessing,
            fingerprint=fingerprint,
            cases=cases,
            splits_nuclei=bool(preprocessing.tiling) and self.fingerprint.has_many_objects,
        )


class Split:
    """A sequence of `Example`s that can feed `model.fit`."""

    def __init__(self, data: Dataset, name: str) -> None:
        self.name = name
        self._data = data
        self._examples = [example for example in data.examples if example.split == name]

    def __len__(self) -> int:
        return len(self._examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self._examples)

    def __getitem__(self, index: int) -> Example:
        return self._examples[index]

    def __repr__(self) -> str:
        return f"<{self.name} split of {len(self)} cases>"

    def with_lesions(self) -> "Split":
        """Without the cases whose masks are empty."""
        return Split(replace(self._data, examples=[e for e in self if e.classes]), self.name)

    def batches(
        self,
        batch_size: int = 8,
        size: int | tuple[int, ...] = 256,
        augment: bool | Augmentation = False,
        *,
        patches: bool = False,
        channels: int | None = None,
        preprocessing: Preprocessing | None = None,
        shuffle: bool | None = None,
        seed: int = 0,
    ) -> Any:
        """One epoch of `(images, masks)` as a `tf.data.Dataset` (a `PyDataset` on JAX).

        Images are standardised float32. Masks hold 0 and 1: one channel for a lesion against
        background, else one for each class.

        Args:
            size: One side of a square or cube, or each side.
            augment: True for changes that suit the data, or an `Augmentation`.
            patches: Cut patches of `size` instead of shrinking each image. Volumes always are.
            channels: 1 or 3; by default the data's own.
            preprocessing: A model's own, to fine-tune it; replaces `size` and `channels`.
            shuffle: By default, for the training split only.
        """
        from tfmedseg.data.fronts import for_backend

        if channels not in (None, 1, 3):
            raise UsageError(f"channels must be 1 (grey) or 3 (RGB), not {channels}.")
        fingerprint = self._data.fingerprint
        size = (size,) * (2 + fingerprint.is_volume) if isinstance(size, int) else tuple(size)
        tiling = Tiling(fingerprint.median_spacing) if patches else None
        preprocessing = preprocessing or fingerprint.preprocessing(size, channels, tiling)
        self._data.prepared.append(preprocessing)
        if augment is True:
            augment = self._data.augmentation(bool(preprocessing.tiling))
        return for_backend(self.sampler(batch_size, preprocessing, augment or None, shuffle, seed))

    def sampler(
        self,
        batch_size: int,
        preprocessing: Preprocessing,
        augmentation: Augmentation | None = None,
        shuffle: bool | None = None,
        seed: int = 0,
        repeats: int = 1,
    ) -> Sampler:
        self.require_images()
        if batch_size < 1:
            raise UsageError(f"The batch size must be 1 or more, not {batch_size}.")

        def read(index: int) -> tuple[Scan, np.ndarray]:
            scan, labels = self[index].read()
            if scan.kind == "volume":
                pixels = in_order(scan, preprocessing.sequences, preprocessing.channels)
                scan = replace(scan, pixels=pixels)
            return scan, labels

        shuffle = self.name == "train" if shuffle is None else shuffle
        if preprocessing.tiling:
            repeats *= self._data.fingerprint.patches_a_case(preprocessing.size)
        kind, classes = PatchSampler if preprocessing.tiling else Sampler, self._data.num_classes
        return kind(
            read,
            len(self),
            classes,
            batch_size,
            preprocessing,
            augmentation,
            shuffle,
            seed,
            repeats,
        )

    def require_images(self) -> None:
        if not self._examples:
            raise InputError(
                f"{self._data.roots[0]}: the {self.name} split is empty. Add images of more "
                "patients, or assign some to it in split.csv."
            )
        usual = self._data.fingerprint
        wanted = "volume" if usual.is_volume else "image"
        for example in self:
            if example.facts.kind != wanted:
                raise InputError(
                    f"{example.root / example.name}: this is a {example.facts.kind} among "
                    f"{wanted}s. Save a loop's frames as images, or leave it out with --ignore."
                )
            if usual.is_volume and 1 in example.facts.shape:
                raise InputError(
                    f"{example.root / example.name}: this volume is one slice thick. Save it and "
                    "its mask as PNG or TIFF images."
                )
            if usual.is_volume and len(example.facts.hounsfield) != usual.channels:
                raise InputError(
                    f"{example.root / example.name}: it holds {len(example.facts.hounsfield)} "
                    f"sequences, and other cases {usual.channels}. Give each case the same ones."
                )
