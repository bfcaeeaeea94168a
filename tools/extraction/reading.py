"""Choosing the reader for a file and running it, or refusing the file with a reason."""

import io
import logging
import os
import re
import subprocess
import sys
import threading
from pathlib import PurePath

import puremagic
from django.conf import settings

from tools.db import storable
from tools.extraction import Extracted, UnreadableFile
from tools.text import TERMINAL_CODES, Decoded, decode

READERS_BY_START = {
    rb"%PDF-": "pdf",
    rb"PK\x03\x04": "zipped",
    rb"\{\\rtf": "rtf",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP": "image",
    rb"\0\0..ftyp(hei[cxms]|mif1|avif)": "image",
}
SUFFIXES = {
    "pdf": ".pdf",
    "zipped": ".docx .xlsx .pptx",
    "image": ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .avif .heic .heif",
    "mail": ".eml .mbox .mht .mhtml",
    "web_page": ".html .htm .xhtml",
    "notebook": ".ipynb",
}
# These old formats share a container, which also wraps a newer Office file that has a password.
OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"
OLD_OFFICE_READERS = {".xls": "spreadsheet", ".msg": "outlook"}
OLD_OFFICE_REFUSALS = {
    ".doc": "It is in Word's old format. Save it as DOCX or PDF.",
    ".ppt": "It is in PowerPoint's old format. Save it as PPTX or PDF.",
    **dict.fromkeys([".docx", ".xlsx", ".pptx"], "It has a password. Save a copy without one."),
}
# As in costs.windows-1250.csv.
NAMED_ENCODING = re.compile(
    r"\.(utf-(?:8|16|32)(?:-?[lb]e)?|(?:windows-125|iso-8859-1?)\d|cp(?:[4789]\d\d|125\d)"
    r"|koi8-[ru]|shift[-_]jis|euc-(?:jp|kr)|gbk|gb18030|big5|macintosh)\.\w+\Z",
    re.IGNORECASE,
)

logger = logging.getLogger(__name__)
_at_once = threading.Semaphore(4)  # Bounds the memory that uploads take together.


def read_file(name: str, data: bytes) -> Extracted:
    """Extract a file's content, or raise `UnreadableFile`. It blocks, so call it in a thread."""
    if reader := _reader_of(name, data):
        found = _extract_in_child(reader, data)
        return found._replace(text=storable(found.text), left_out=storable(found.left_out))
    return _plain_text(name, data)


def read_rows(data: bytes) -> bytes:
    """Return a spreadsheet's rows by sheet as a pickle, for the sandbox alone to load.

    It blocks, and may raise `UnreadableFile`.
    """
    return _extract_in_child("rows", data).data


def _reader_of(name: str, data: bytes) -> str | None:
    suffix = PurePath(name).suffix.lower()
    if data.startswith(OLD_OFFICE_START):
        if suffix not in OLD_OFFICE_READERS:
            usual = "It is in an old Office format. Save it as DOCX, XLSX, PPTX or PDF."
            raise UnreadableFile(OLD_OFFICE_REFUSALS.get(suffix, usual))
        return OLD_OFFICE_READERS[suffix]
    by_start = (r for start, r in READERS_BY_START.items() if re.match(start, data, re.DOTALL))
    by_suffix = (reader for reader, suffixes in SUFFIXES.items() if suffix in suffixes.split())
    return next(by_start, None) or next(by_suffix, None)


def _plain_text(name: str, data: bytes) -> Extracted:
    named = NAMED_ENCODING.search(name)
    text, encoding = _decode_as(named[1], data) if named else decode(data)
    if encoding is None or "\0" in text:
        raise _unknown_format(data)
    if not text.strip():
        raise UnreadableFile("It is empty.")
    note = ""
    if not named and not encoding.lower().startswith(("utf", "ascii")):
        example = f"{PurePath(name).stem}.windows-1250{PurePath(name).suffix or '.txt'}"
        note = (
            f"Its encoding was taken to be {encoding}. If letters look wrong, put the right one "
            f"in the file's name, as in {example}."
        )
    text, codes = re.subn(TERMINAL_CODES, "", io.StringIO(text, newline=None).read())
    return Extracted("text/plain", text, "its terminal colours and codes" if codes else "", note)


def _decode_as(encoding: str, data: bytes) -> Decoded:
    try:
        return Decoded(data.decode(encoding).removeprefix("\ufeff"), encoding)
    except (LookupError, UnicodeError):
        raise UnreadableFile(
            f"Its name says that it is in {encoding}, but it can't be read as that."
        ) from None


def _unknown_format(data: bytes) -> UnreadableFile:
    """Build the refusal for a binary file that no reader takes, naming its format if known."""
    try:
        known = puremagic.magic_string(data)[0]
        what = f"Its format ({known.name}) isn't read."
    except (puremagic.PureError, IndexError):
        what = "It holds bytes that aren't text, such as NUL, and its format is unknown."
    return UnreadableFile(f"{what} Attach text, CSV, PDF, an Office file, mail or an image.")


def _extract_in_child(reader: str, data: bytes) -> Extracted:
    """Run a reader in a child process, so that a hostile or huge file can't hurt the worker."""
    seconds = settings.TOOLCRIB_EXTRACTION_SECONDS
    limits = [settings.TOOLCRIB_EXTRACTION_MEGABYTES, int(seconds) + 1]
    command = [sys.executable, "-P", "-m", "tools.extraction", reader, *map(str, limits)]
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}  # No secrets.
    try:
        with _at_once:
            child = subprocess.run(
                command,
                input=data,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=env,
                timeout=seconds,
                check=True,
            )
    except subprocess.TimeoutExpired:
        raise UnreadableFile(
            f"Reading it took more than {seconds:g} seconds. Attach a part."
        ) from None
    except subprocess.CalledProcessError as error:
        logger.warning("The %s reader ended with status %s.", reader, error.returncode)
        raise UnreadableFile("It is damaged, or needs too much memory to read.") from None
    return Extracted.unpack(child.stdout)
