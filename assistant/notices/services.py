"""Posting to Slack, Teams, Mattermost and mail, through Apprise."""

import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from django.core.exceptions import ValidationError

if TYPE_CHECKING:  # Its plugins take time and memory, which a site without notices is spared.
    from apprise import Apprise

# Apprise has many more, some of which act on the server itself.
SERVICES = ("NotifySlack", "NotifyWorkflows", "NotifyMattermost", "NotifyEmail")
# Inside a mention, a tag, a Markdown link, a web address, a host's name or an HTML entity.
_ACTIVE = re.compile(
    r"(?<=(?<![^\W_])@)|(?<=<)(?=\S)|(?<=\])(?=[(\[:])|(?<=:)(?=//)"
    r"|(?<=www)(?=\.)|(?<=\w)(?=\.[^\W\d_]{2})|(?<=&)(?=#|\w+;)",
    re.IGNORECASE,
)


def check_address(address: str) -> None:
    """Raise ValidationError unless the address is one Apprise URL for a supported service."""
    if re.search(r"[?&;]\s*(template|pgp\w*)\s*=", unquote(address), re.IGNORECASE):
        raise ValidationError("An address can't name a template or a key file.")
    if [type(service).__name__ in SERVICES for service in _client(address)] != [True]:
        raise ValidationError("Give one address of Slack, Teams, Mattermost or a mail server.")


def post(address: str, *, title: str, link: str, quote: str = "") -> bool:
    """Send a message to a chat or mail address, and return whether the service accepted it.

    Links and mentions in the title and the quote are disabled.
    """
    body = f"{inert(quote)}\n\n{link}".lstrip()
    title = inert(" ".join(title.split()))
    return bool(_client(address).notify(title=title, body=body, body_format="text"))


def inert(text: str) -> str:
    """Disable the mentions, links and images in a text by inserting zero-width spaces.

    Mattermost reads any message as Markdown, and chat services fetch addresses to preview them.
    """
    return _ACTIVE.sub("\u200b", text)


def _client(address: str) -> "Apprise":
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(app_id="Toolcrib", image_url_mask="", http_redirects=False)
    return Apprise([address], asset=asset)
