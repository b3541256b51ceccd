"""Printing. Users' names stay text: they are never markup or terminal control codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def plain(text: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], str(text))


def say(text: object = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding))


def complain(problem: object) -> None:
    print(f"Error: {plain(problem)}", file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {plain(note)}", file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=str))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(plain, headings), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
    print()
