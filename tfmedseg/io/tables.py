"""CSV tables as spreadsheets save and open them, and JSON files."""

import codecs
import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tfmedseg.errors import InputError
from tfmedseg.io.atomic import atomic_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TITLE_ROWS = 20

# The headings of what any table of cases may hold, without case or punctuation, best first.
CASE_COLUMNS = {
    "image": "image imagepath imagefile imagename filename file path imageid name id".split(),
    "mask": "mask maskpath masks maskfile segmentation".split(),
    "patient": "patient patientid patientno patientname pid subject subjectid group caseid".split(),
    "split": "split set subset partition".split(),
}


def read_table(path: Path, columns: Mapping[str, Collection[str]]) -> list[dict[str, str]] | None:
    """The rows, with every cell as text and their `line`; None where no header is found.

    `columns` gives each wanted column's accepted headings. The header is the first row that
    holds the first of them, so titles above it do no harm.
    """
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: the text is not UTF-8. Save it as "CSV UTF-8".') from error
    for delimiter in ",;\t|":
        rows = _numbered_rows(text, delimiter, path)
        for _, (_, heading) in zip(range(_TITLE_ROWS), rows, strict=False):
            places = _find_columns(heading, columns, path)
            if next(iter(columns)) in places and len(places) > 1:
                return [_record(row, line, places, len(heading), path) for line, row in rows]
    return None


@contextmanager
def write_table(
    path: Path, headings: Sequence[str], also_replaces: Iterable[Sequence[str]] = ()
) -> Iterator[BinaryIO]:
    """Opens a CSV file for `encode_rows`. It replaces only a table with headings that it knows."""
    # Excel needs the mark to read UTF-8.
    header, *others = (codecs.BOM_UTF8 + encode_rows([own]) for own in (headings, *also_replaces))
    if path.exists():
        with path.open("rb") as earlier:
            if earlier.readline(max(map(len, (header, *others)))) not in (header, *others, b""):
                raise InputError(f"{path}: another file is there already. Choose another place.")
    with atomic_file(path) as file:
        file.write(header)
        yield file


def encode_rows(rows: Iterable[Iterable[object]]) -> bytes:
    """CSV lines in which no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if len(set(keys)) < len(keys):
            raise ValueError(f'the key "{max(keys, key=keys.count)}" is there twice')
        return dict(pairs)

    try:
        return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not valid JSON ({error}). Correct it.") from error


def _numbered_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error


def _find_columns(
    heading: list[str], columns: Mapping[str, Collection[str]], path: Path
) -> dict[str, int]:
    words = [re.sub(r"[\W_]", "", cell).casefold() for cell in heading]
    places = {}
    for column, accepted in columns.items():
        word = next((word for word in accepted if word in words), None)
        if word and words.count(word) > 1:
            raise InputError(f'{path}: two columns are headed "{word}". Remove one.')
        if word:
            places[column] = words.index(word)
    return places


def _record(
    row: list[str], line: int, places: dict[str, int], width: int, path: Path
) -> dict[str, str]:
    if any(row[width:]):
        raise InputError(
            f"{path}, line {line}: there are more cells than headings. Put quotes around "
            "names that hold the separator."
        )
    row = row + [""] * width
    return {"line": str(line), **{column: row[place] for column, place in places.items()}}


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value
