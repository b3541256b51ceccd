"""Finds the example behind a scored case."""

from typing import NamedTuple

from tfmedseg.data import Dataset, Example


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
        has_one_root = len(data.roots) == 1
        self._examples = {example.facts.digest: example for example in data.examples}
        for example in data.examples:
            name = example.name if has_one_root else f"{example.root.name}/{example.name}"
            self._examples[name] = example

    def __getitem__(self, name: str) -> ScoredCase:
        if name in self._examples:
            return ScoredCase(self._examples[name])
        loop, _, frame = name.rpartition(" frame ")
        return ScoredCase(self._examples[loop], int(frame))
