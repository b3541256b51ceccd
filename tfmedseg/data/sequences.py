"""A data folder's scans, with each case's sequences joined."""

from pathlib import Path

from tfmedseg.data.settings import DataSettings
from tfmedseg.io import Source, find_scans
from tfmedseg.io.sequences import count_numbered, is_sequence, join_sequences, named_sequences


def sources_of(root: Path, settings: DataSettings) -> list[Source]:
    sources = [source for source in find_scans(root) if not settings.ignores(source.name)]
    numbered, named = settings.channel_names or settings.sequences or (), named_sequences(sources)
    if len(numbered) < 2 and not named:
        return sources
    joined, beside = join_sequences(sources, settings.sequences or numbered or named, numbered)
    unwanted = (source for source in beside if is_sequence(source) or count_numbered([source]))
    return sorted({*joined, *beside} - set(unwanted))
