"""A Word document's text, with its tables, text boxes, headers, footers, notes and comments."""

import io
from collections.abc import Iterator
from typing import Any

from docx.opc.part import Part
from docx.oxml.parser import parse_xml
from docx.package import Package

from assistant.extraction import Extracted, Unusable, counted, join_within

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
PICTURE = "[A picture or embedded object, which is not shown.]"
CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Formatting, and the second copy that Word keeps of a text box or of moved text.
SKIPPED = {"pPr", "rPr", "sdtPr", "Fallback", "moveFrom"}


def extract(data: bytes, max_characters: int) -> Extracted:
    text = join_within(_lines(Package.open(io.BytesIO(data)).main_document_part), max_characters)
    if not text.replace(PICTURE, "").strip():
        raise Unusable("It has no text. If it holds pictures, save it as a PDF.")
    return Extracted(MEDIA_TYPE, text, counted(text.count(PICTURE), "picture"))


def _lines(main: Part) -> Iterator[str]:
    yield _inside(parse_xml(main.blob), main).strip()
    for relation in main.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if kind in SIDE_PARTS:
            part = relation.target_part
            if text := _inside(parse_xml(part.blob), part).strip():
                yield f"\n[{kind.capitalize()}]\n{text}"


def _inside(element: Any, part: Part) -> str:
    return "".join(_text(child, part) for child in element.iterchildren("{*}*"))


def _text(element: Any, part: Part) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag in ("t", "delText"):
        return str(element.text or "")
    if tag in SKIPPED:
        return ""
    inside = _inside(element, part)
    match tag:
        case "p":
            return f"{_marker(element)}{inside}\n" if inside.strip() else ""
        case "tc":
            span = int(_attribute(element.find("{*}tcPr/{*}gridSpan"), "val") or 1)
            return " " + inside.strip().replace("|", "\\|").replace("\n", "<br>") + " |" * span
        case "tr":
            return f"|{inside}\n"
        case "tbl":
            return f"\n{inside}\n"
        case "del" if inside:
            return f"[deleted: {inside}]"
        case "hyperlink" if (link := part.rels.get(_attribute(element, "id"))) and link.is_external:
            return f"[{inside}]({link.target_ref})"
        case "footnoteReference" | "endnoteReference" | "commentReference":
            return f"[{tag.removesuffix('Reference')} {_attribute(element, 'id')}]"
        case "footnote" | "endnote" | "comment" if inside:
            return f"[{tag} {_attribute(element, 'id')}] {inside.lstrip()}"
        case "drawing" | "pict" | "object" | "altChunk":
            return f"\n{inside}" if inside else PICTURE
        case "num" | "den" | "sup" | "sub" if inside:  # The parts of an equation.
            return {"den": "/", "sup": "^", "sub": "_"}.get(tag, "") + f"({inside})"
    return CHARACTERS.get(tag, inside)


def _marker(paragraph: Any) -> str:
    style = _attribute(paragraph.find("{*}pPr/{*}pStyle"), "val")
    if style.startswith("Heading") and style[-1].isdecimal():
        return "#" * int(style[-1]) + " "
    is_listed = style.startswith("List") or paragraph.find("{*}pPr/{*}numPr") is not None
    return "- " if is_listed else ""


def _attribute(element: Any, name: str) -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.endswith("}" + name)), "")
