"""A data folder's scans, with each case's sequences joined."""

from pathlib import Path

from tfmedseg.data.settings import DataSettings
from tfmedseg.io import Source, find_scans
from tfmedseg.io.sequences import is_sequence, join_sequences, named_sequences


def sources_of(root: Path, settings: DataSettings) -> list[Source]:
    sources = [source for source in find_scans(root) if not settings.ignores(source.name)]
    given, named = settings.sequences or (), named_sequences(sources)
    if len(given) < 2 and not named:
        return sources
    joined, beside = join_sequences(sources, given or named, numbered=given)
    return [*joined, *(source for source in beside if not is_sequence(source))]
