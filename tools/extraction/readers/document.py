"""Extracting a Word document's text, with its tables, headers, footers, notes and comments."""

import io
import re
from collections.abc import Iterator
from typing import Any

from docx.opc.part import Part
from docx.oxml.parser import parse_xml
from docx.package import Package

from tools.extraction import MARKS, PICTURE, Extracted, UnreadableFile, counted, join_within_limit
from tools.extraction.readers.equation import STRUCTURES, structure_text
from tools.extraction.readers.numbering import Numbering, attribute

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
SIDE_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Formatting, and the second copy that Word keeps of a text box or of moved text.
SKIPPED = {"pPr", "rPr", "sdtPr", "Fallback", "moveFrom"}


def extract(data: bytes) -> Extracted:
    text = join_within_limit(_lines(Package.open(io.BytesIO(data)).main_document_part))
    if not text.replace(PICTURE, "").strip():
        raise UnreadableFile("It has no text. If it holds pictures, save it as a PDF.")
    equations = counted(text.count("[equation: "), "equation")
    note = equations and f"Writing {equations} as plain text may have lost layout and typefaces."
    return Extracted(MEDIA_TYPE, text, counted(text.count(PICTURE), "picture"), note)


def _lines(main: Part) -> Iterator[str]:
    parts = [
        (relation.reltype.rpartition("/")[2], relation.target_part)
        for relation in main.rels.values()
        if not relation.is_external
    ]
    rules = {kind: parse_xml(part.blob) for kind, part in parts if kind in ("numbering", "styles")}
    numbering = Numbering(rules.get("numbering"), rules.get("styles"))
    yield _children_text(parse_xml(main.blob), main, numbering).strip()
    for kind, part in parts:
        if kind in SIDE_PARTS and (
            text := _children_text(parse_xml(part.blob), part, numbering).strip()
        ):
            yield f"\n[{kind.capitalize()}]\n{text}"


def _children_text(element: Any, part: Part, numbering: Numbering) -> str:
    return "".join(_text(child, part, numbering) for child in element.iterchildren("{*}*"))


def _text(element: Any, part: Part, numbering: Numbering) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag in ("t", "delText"):
        return str(element.text or "")
    if tag in SKIPPED:
        return ""
    if tag in STRUCTURES and "/math}" in element.tag:
        return structure_text(element, lambda each: _children_text(each, part, numbering))
    inside = _children_text(element, part, numbering)
    match tag:
        case "p":
            label = _heading(element) + numbering.label(element)
            return f"{label}{inside}\n" if inside.strip() else ""
        case "r" if inside.strip() and element.find("{*}t") is not None:
            return _with_format_marks(inside, element.find("{*}rPr"))
        case "tc":
            span = int(attribute(element.find("{*}tcPr/{*}gridSpan")) or 1)
            return " " + inside.strip().replace("|", "\\|").replace("\n", "<br>") + " |" * span
        case "tr":
            return f"|{inside}\n"
        case "tbl":
            return f"\n{inside}\n"
        case "del" if inside:
            return f"[deleted: {inside}]"
        case "hyperlink" if (link := part.rels.get(attribute(element, "id"))) and link.is_external:
            return f"[{inside}]({link.target_ref})"
        case "footnoteReference" | "endnoteReference" | "commentReference":
            return f"[{tag.removesuffix('Reference')} {attribute(element, 'id')}]"
        case "footnote" | "endnote" | "comment" if inside:
            return f"[{tag} {attribute(element, 'id')}] {inside.lstrip()}"
        case "drawing" | "pict" | "object" | "altChunk":
            return f"\n{inside}" if inside else PICTURE
    return _special(tag, element, inside)


def _special(tag: str, element: Any, inside: str) -> str:
    """Return the text for a Word symbol, form field or equation element."""
    match tag:
        case "sym":
            return f"[symbol {attribute(element, 'char')} of the font {attribute(element, 'font')}]"
        case "symEx":
            return chr(int(attribute(element, "char"), 16))
        case "checkBox":
            states = [*element.iterchildren("{*}default", "{*}checked")]
            return "☒" if states and _is_on(states[-1]) else "☐"
        case "ddList" if entries := element.findall("{*}listEntry"):
            return attribute(entries[int(attribute(element.find("{*}result")) or 0)])
        case "oMath" if inside:
            return f"[equation: {inside}]"
    return CHARACTERS.get(tag, inside)


def _with_format_marks(text: str, formatting: Any) -> str:
    """Wrap a run's text in marks for superscript, subscript, strike-through or hidden text."""
    for setting in () if formatting is None else formatting.iterchildren("{*}*"):
        name = setting.tag.rpartition("}")[2].replace("dstrike", "strike")
        mark = MARKS.get(attribute(setting) if name == "vertAlign" else name)
        if mark and _is_on(setting):
            text = mark.format(text)
    return text


def _is_on(setting: Any) -> bool:
    return attribute(setting) not in ("0", "false", "off")


def _heading(paragraph: Any) -> str:
    level = re.fullmatch(r"Heading(\d)", attribute(paragraph.find("{*}pPr/{*}pStyle")))
    return "#" * int(level[1]) + " " if level else ""
