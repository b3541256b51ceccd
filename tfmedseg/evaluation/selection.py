"""Chooses the cases to score, and says why."""

from typing import NamedTuple

from tfmedseg.data import Dataset, Example
from tfmedseg.data.names import SPLITS
from tfmedseg.data.survey import digest_of
from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.sequences import in_order
from tfmedseg.model_folder import ModelInfo

EVERY_CASE = "every case"


class Selection(NamedTuple):
    examples: list[Example]
    description: str
    notes: list[str]


def require_split_name(split: str | None) -> None:
    if split not in (None, "all", *SPLITS):
        raise UsageError(f"Unknown split {split!r}. Choose from {', '.join(SPLITS)} or all.")


def select_cases(data: Dataset, split: str | None, info: ModelInfo | None) -> Selection:
    require_split_name(split)
    seen = info.seen if info else set()
    digest = {example: _digest_as_trained(example, info) for example in data.examples}

    def recorded(name: str) -> list[Example]:
        digests = set(info.cases.get(name, ())) if info else set()
        found = [example for example in data.examples if digest[example] in digests]
        # A copy in another given split would count its image twice.
        placed = {digest[e] for e in found if e.split == name and e.is_split_given}
        return [e for e in found if e.split == name or digest[e] not in placed]

    is_training_data = bool(recorded("train") or recorded("val"))
    notes = []
    is_given = [example.is_split_given for example in data.examples if example.split == split]
    is_drawn = not (is_given and all(is_given))
    if split == "all" or not (split or is_training_data):
        examples, description = list(data.examples), EVERY_CASE
    elif split and not (is_training_data and is_drawn):
        examples = [example for example in data.examples if example.split == split]
        description = f"the {split} split"
    elif split in ("train", "val") or recorded("test"):
        # A split drawn again may differ from the one that the model was trained with.
        examples = recorded(split or "test")
        description = f"the model's recorded {split or 'test'} cases"
    else:
        known = {example.group for example in data.examples if digest[example] in seen}
        unseen = [e for e in data.examples if digest[e] not in seen and split in (None, e.split)]
        examples = [
            e for e in unseen if e.group not in known or (e.split == "test" and e.is_split_given)
        ]
        if left_out := len(unseen) - len(examples):
            notes.append(f"{left_out} cases are left out, as the model has seen their patients.")
        description = f"every {'test ' * bool(split)}case that the model was not trained on"
    if not examples:
        raise InputError(
            f"{data.roots[0]}: there is nothing to score in {description}. Name another with "
            "--split, or use --split all."
        )
    learned = set(info.cases.get("train", ())) if info and split == "val" else seen
    if leaked := sum(digest[example] in learned for example in examples):
        notes.append(f"The model has seen {leaked} of these cases, so the scores flatter it.")
    return Selection(examples, description, notes)


def _digest_as_trained(example: Example, info: ModelInfo | None) -> str:
    """A model knows its cases by the sequences that it took, in its own order."""
    own, wanted = example.facts.sequences, info.preprocessing.sequences if info else ()
    if not (own and wanted) or own == wanted:
        return example.facts.digest
    return digest_of(in_order(example.case.read_scan(), wanted, len(wanted)))
