"""Extracting the text of a Rich Text file."""

from striprtf.striprtf import rtf_to_text

from tools.extraction import Extracted, UnreadableFile, counted, listed


def extract(data: bytes) -> Extracted:
    source = data.decode("cp1252", "replace")
    text = rtf_to_text(source, errors="replace").strip()  # type: ignore[no-untyped-call]
    if not text:
        raise UnreadableFile("It has no text. If it holds pictures, save it as a PDF.")
    pictures = counted(data.count(b"\\pict") - data.count(b"\\nonshppict"), "picture")
    return Extracted("application/rtf", text, listed("its formatting, headers and notes", pictures))
