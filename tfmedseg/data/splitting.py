"""Assigns cases to train, val and test so that no patient or image is on two sides."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tfmedseg.data.names import SPLITS

_SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}


def link_groups(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """A group number for each of `count` positions; paired ones share theirs."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(count))
    for pair in pairs:
        groups.merge(*pair)
    return [groups[index] for index in range(count)]


def assign_splits(
    given: Sequence[str | None],
    groups: Sequence[int],
    strata: Sequence[str],
    digests: Sequence[str],
    wanted: Sequence[Sequence[str]],
    seed: int,
) -> list[str]:
    """Fills in each case that has no `given` split, from the splits `wanted` for it.

    Those of one group stay together. The groups' order comes from their pixels and the seed, so
    renaming files changes nothing.
    """
    members = defaultdict(list)
    for index, group in enumerate(groups):
        if given[index] is None:
            members[group].append(index)
    splits = list(given)
    free = defaultdict(list)
    for indices in members.values():
        free[tuple(wanted[indices[0]])].append(indices)

    def order(indices: list[int]) -> tuple[str, str]:
        stratum = Counter(strata[index] for index in indices).most_common(1)[0][0]
        mark = f"{seed} {min(digests[index] for index in indices)}"
        return stratum, hashlib.sha256(mark.encode()).hexdigest()

    for choices, pending in free.items():
        for split, dealt in _deal(sorted(pending, key=order), choices).items():
            for index in (index for indices in dealt for index in indices):
                splits[index] = split
    return [split or SPLITS[0] for split in splits]


def _deal(groups: list[list[int]], choices: Sequence[str]) -> dict[str, list[list[int]]]:
    """Each group goes to the split furthest below its share; sorted by stratum, that stratifies."""
    whole = sum(_SHARES[split] for split in choices)
    dealt: dict[str, list[list[int]]] = {split: [] for split in choices}
    sizes: Counter[str] = Counter()
    for group in groups:
        total = sizes.total() + len(group)
        split = max(choices, key=lambda name: _SHARES[name] / whole * total - sizes[name])
        dealt[split].append(group)
        sizes[split] += len(group)
    for split in choices:
        if not dealt[split] and len(dealt["train"]) > 1:
            dealt["train"].sort(key=len, reverse=True)
            dealt[split].append(dealt["train"].pop())
    return dealt
