"""A page that needs no other file. It is built as a tree, so that text cannot become markup."""

import base64
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from tfmedseg.errors import InputError, UsageError
from tfmedseg.io.atomic import write_bytes
from tfmedseg.report.tables import Table, one_line

_OPENING = b"<!doctype html>\n<!-- A report by tfmedseg. -->\n"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2329; background: white;
       max-width: 74rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dade }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 1.5rem }
th, td { text-align: left; padding: .3rem 1.1rem .3rem 0; border-bottom: 1px solid #e6e9ec }
td:not(:first-child, :last-child) { white-space: nowrap }
img { max-width: 100% }
figure { display: inline-block; vertical-align: top; width: 17.5rem; margin: 0 .5rem .8rem 0 }
figure img { width: 100% }
figcaption, footer { font-size: 13px; color: #55606a }
h3 { font-size: 15px; margin: 1rem 0 .4rem }
"""


def tag(name: str, *children: Element | str, **attributes: str) -> Element:
    """Holds either text or elements."""
    element = Element(name, {key: one_line(value) for key, value in attributes.items()})
    element.text = one_line("".join(child for child in children if isinstance(child, str)))
    element.extend(child for child in children if isinstance(child, Element))
    return element


def image(content: bytes, kind: str, description: str) -> Element:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    element = tag("img", alt=description)
    element.set("src", source)
    return element


def table(content: Table) -> Element:
    headings = tag("tr", *(tag("th", heading) for heading in content.headings))
    rows = [tag("tr", *(tag("td", cell) for cell in row)) for row in content.rows]
    return tag("div", tag("p", content.caption), tag("table", *([headings, *rows] if rows else [])))


def require_replaceable(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"{path}: a report is a file whose name ends in .html.")
    if path.exists():
        with path.open("rb") as earlier:
            if earlier.read(len(_OPENING)) not in (_OPENING, b""):
                raise InputError(f"{path}: another file is there already. Choose another name.")


def write_page(path: Path, title: str, parts: Iterable[Element]) -> None:
    require_replaceable(path)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", content=_POLICY, **{"http-equiv": "Content-Security-Policy"}),
        Element("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", _STYLE),
    )
    footer = tag("footer", "Made by tfmedseg. For research, not diagnosis.")
    page = tag("html", head, tag("body", tag("h1", title), *parts, footer), lang="en")
    write_bytes(path, _OPENING + tostring(page, "unicode", method="html").encode())
