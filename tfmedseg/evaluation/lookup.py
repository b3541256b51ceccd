"""Names the cases of an evaluation, and finds the example behind each name."""

import os
from typing import NamedTuple

from tfmedseg.data import Dataset, Example


def case_names(data: Dataset) -> dict[Example, str]:
    """Among several folders, each name starts with as much of its own as tells them apart."""
    paths = {root: root.resolve() for root in data.roots}
    starts = {root: f"{path.name}/" if len(paths) > 1 else "" for root, path in paths.items()}
    if len(set(starts.values())) < len(starts):
        shared = os.path.commonpath(list(paths.values()))
        starts = {root: f"{path.relative_to(shared).as_posix()}/" for root, path in paths.items()}
    return {example: starts[example.root] + example.name for example in data.examples}


class ScoredCase(NamedTuple):
    """`frame` counts a cine loop's frames from 1."""

    example: Example
    frame: int | None = None

    @property
    def key(self) -> str:
        """Survives renaming, and names nobody."""
        return self.example.facts.digest + (f" frame {self.frame}" if self.frame else "")

    @property
    def name(self) -> str:
        return self.example.name + (f" frame {self.frame}" if self.frame else "")


class CaseFinder:
    """Takes a case's name in an evaluation, or its `ScoredCase.key`."""

    def __init__(self, data: Dataset) -> None:
        self._examples = {example.facts.digest: example for example in data.examples}
        self._examples |= {name: example for example, name in case_names(data).items()}

    def __getitem__(self, name: str) -> ScoredCase:
        if name in self._examples:
            return ScoredCase(self._examples[name])
        loop, _, frame = name.rpartition(" frame ")
        return ScoredCase(self._examples[loop], int(frame))
