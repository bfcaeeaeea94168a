"""Extracting a PowerPoint deck's text by slide, with tables, chart data and speaker's notes."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from tools.extraction import (
    MARKS,
    PICTURE,
    Extracted,
    UnreadableFile,
    counted,
    join_within_limit,
    listed,
    table_row,
)

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.presentationml.presentation"


def extract(data: bytes) -> Extracted:
    slides = Presentation(io.BytesIO(data)).slides
    text = join_within_limit(line for pair in enumerate(slides, 1) for line in _slide(*pair))
    if all(line in ("", PICTURE) or line.startswith("[Slide ") for line in text.splitlines()):
        raise UnreadableFile("It has no text. If it holds pictures, save it as a PDF.")
    names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    commented = sum(name.startswith("ppt/comments/") and name.endswith(".xml") for name in names)
    comments = commented and f"the comments on {counted(commented, 'slide')}"
    equations = sum(len(slide.element.findall(".//{*}oMath")) for slide in slides)
    unseen = counted(text.count(PICTURE), "picture"), counted(equations, "equation")
    return Extracted(MEDIA_TYPE, text, listed(*unseen, comments or ""))


def _slide(number: int, slide: Any) -> Iterator[str]:
    hidden = ", hidden" if slide.element.get("show") in ("0", "false") else ""
    yield f"\n[Slide {number}{hidden}]"
    _mark_runs(slide.element)
    yield from _shapes(slide.shapes)
    # python-pptx passes over shapes that use newer features, such as a text box with an equation.
    for newer in slide.element.iterfind(".//{*}Choice/{*}sp/{*}txBody/{*}p"):
        yield "".join(run.text or "" for run in newer.iterfind("{*}r/{*}t"))
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and notes.text.strip():
        yield f"[Speaker's notes: {notes.text}]"


def _mark_runs(slide: Any) -> None:
    """Wrap a slide's superscript, subscript and struck-through text in marks, in place."""
    for style in slide.iterfind(".//{*}r/{*}rPr"):
        if (text := style.getparent().find("{*}t")) is None or not text.text:
            continue
        if baseline := float(style.get("baseline", "0").removesuffix("%")):
            text.text = MARKS["superscript" if baseline > 0 else "subscript"].format(text.text)
        if style.get("strike", "noStrike") != "noStrike":
            text.text = MARKS["strike"].format(text.text)


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield from filter(None, [shape.text_frame.text.replace("\v", "\n").strip()])
        elif getattr(shape, "has_table", False):
            yield from (table_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart) or [PICTURE]
        elif isinstance(shape, Picture) or hasattr(shape, "has_table"):  # SmartArt is the second.
            yield PICTURE


def _chart(chart: Any) -> list[str]:
    """Return a chart's data as table rows, or [] if it has no categories or can't be read."""
    try:
        plots = [(plot.categories.flattened_labels, list(plot.series)) for plot in chart.plots]
    except (ValueError, NotImplementedError):
        return []
    if not all(labels for labels, _ in plots):
        return []
    lines = [f"[Chart] {chart.chart_title.text_frame.text if chart.has_title else ''}".strip()]
    for labels, series in plots:
        lines.append(table_row(["", *map(" ".join, labels)]))
        for each in series:
            values = ("" if value is None else f"{value:.15g}" for value in each.values)
            lines.append(table_row([each.name, *values]))
    return lines
