"""Reading the headers and text of a mail, mailbox or web archive. Attachments are only named."""

import mailbox
import tempfile
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import MIMEPart

from tools.extraction import Extracted, UnreadableFile, counted, join_within_limit
from tools.extraction.readers.web_page import from_html
from tools.text import decode

HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
ATTACHED = "[Attached, and not shown: {}]"


def extract(data: bytes) -> Extracted:
    mails = (message_from_bytes(raw, policy=policy.default) for raw in _split(data))
    return from_lines([line for mail in mails for line in _lines(mail)])


def from_lines(lines: list[str]) -> Extracted:
    attached = sum(line.startswith(ATTACHED.removesuffix("{}]")) for line in lines)
    if not (text := join_within_limit(lines)):
        raise UnreadableFile("It is empty.")
    return Extracted("message/rfc822", text, counted(attached, "attached file"))


def _split(data: bytes) -> list[bytes]:
    if not data.startswith(b"From "):
        return [data.removeprefix(b"\xef\xbb\xbf")]
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        box = mailbox.mbox(file.name)
        return [box.get_bytes(key) for key in box.iterkeys()]


def _lines(part: MIMEPart) -> Iterator[str]:
    if headers := [f"{name}: {part[name]}" for name in HEADERS if name in part]:
        yield "\n".join(["", *headers, ""])
    kind = part.get_content_type()
    if kind == "multipart/alternative" and (body := _best_version(part)):
        yield from _lines(body)
    elif part.is_multipart():  # So is a forwarded mail.
        for inner in part.iter_parts():
            yield from _lines(inner)
    elif kind in ("text/plain", "text/html", "text/calendar") and not part.is_attachment():
        yield from_html(_text(part)).text if kind == "text/html" else _text(part)
    else:
        yield ATTACHED.format(part.get_filename() or kind)


def _best_version(part: MIMEPart) -> MIMEPart | None:
    """Pick the last part of a multipart/alternative that isn't a calendar: it is the fullest."""
    return next(
        reversed([p for p in part.iter_parts() if p.get_content_subtype() != "calendar"]), None
    )


def _text(part: MIMEPart) -> str:
    data = part.get_payload(decode=True)
    assert isinstance(data, bytes)
    try:
        return data.decode(part.get_content_charset("ascii")).replace("\r\n", "\n")
    except (LookupError, UnicodeError):  # It states no encoding, or a wrong one.
        return decode(data).text.replace("\r\n", "\n")
