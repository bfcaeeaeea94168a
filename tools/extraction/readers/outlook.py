"""Reading the headers and text of an Outlook .msg file."""

from email import policy

from oxmsg import Message

from tools.extraction import Extracted
from tools.extraction.readers.mail import ATTACHED, from_lines
from tools.extraction.readers.web_page import from_html


def extract(data: bytes) -> Extracted:
    mail = Message.load(data)
    recipients = ", ".join(
        f"{each.name} <{each.email_address}>" for each in mail.recipients if each.email_address
    )
    headers = {
        "From": policy.default.header_factory("From", mail.sender or ""),
        "Recipients": recipients,
        "Date": mail.sent_date,
        "Subject": mail.subject,
    }
    lines = [f"{name}: {value}" for name, value in headers.items() if value]
    body = (mail.body or "").replace("\r\n", "\n") or from_html(mail.html_body or "").text
    attached = [ATTACHED.format(each.file_name or "a file") for each in mail.attachments]
    found = from_lines([*lines, "", body, *attached])
    return found if body else found._replace(note="It has no plain or HTML text to read.")
