"""Small files of each kind, made here so that the tests show what is in them."""

import io

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def saved(save, *args, **options):
    save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def image(kind="PNG", size=(40, 20), **options):
    return saved(Image.new("RGB", size, "red").save, kind, **options)


def pdf(*pages):
    """A writer with one page for each text. None stands for a scan."""
    writer = PdfWriter()
    for text in pages:
        if text is None:
            writer.append(io.BytesIO(image("PDF")))
            continue
        page = writer.add_blank_page(600, 800)
        font = names(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
        page[NameObject("/Resources")] = names(Font=names(F=font))
        contents = ContentStream(None, writer)
        contents.set_data(f"BT /F 12 Tf 50 700 Td ({text}) Tj ET".encode() if text else b"")
        page.replace_contents(contents)
    return writer


def names(**entries):
    return DictionaryObject(
        (NameObject(f"/{key}"), NameObject(value) if isinstance(value, str) else value)
        for key, value in entries.items()
    )
