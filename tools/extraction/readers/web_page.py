"""Converting a web page to Markdown."""

from bs4 import BeautifulSoup
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from tools.extraction import Extracted, counted, listed
from tools.text import decode

NOTE = "To send its source instead, add .txt to its name."


def extract(data: bytes) -> Extracted:
    is_declared = EncodingDetector.find_declared_encoding(data, is_html=True)
    found = from_html(data if is_declared else decode(data).text)
    if not found.text:  # All that it has is markup or script.
        return Extracted("text/html", decode(data).text)
    return found._replace(left_out=listed("its markup", found.left_out), note=NOTE)


def from_html(html: bytes | str) -> Extracted:
    page = BeautifulSoup(html, "lxml")
    pictures = page.find_all(["img", "svg"])
    for picture in pictures:  # Its address may be the whole picture, in base64.
        picture.replace_with(f"[Picture: {alt}]" if (alt := picture.get("alt")) else "")
    converter = MarkdownConverter(
        heading_style="ATX",
        escape_asterisks=False,
        escape_underscores=False,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
        table_infer_header=True,
    )
    text = converter.convert_soup(page).strip()
    return Extracted("text/html", text, counted(len(pictures), "picture"))
