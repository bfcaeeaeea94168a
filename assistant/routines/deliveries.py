"""Reading a webhook's request, as Gitea, GitHub and Standard Webhooks send it."""

import base64
import hmac
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qs

from tools.db import storable
from tools.errors import Refusal

MOST_BYTES = 1_000_000
CLOCK_SKEW_SECONDS = 300
ID_HEADERS = ("Webhook-Id", "X-Gitea-Delivery", "X-GitHub-Delivery", "Idempotency-Key")


class Delivery(NamedTuple):
    id: str  # Empty if the sender gave none.
    event: str
    file_name: str
    text: str


def read(headers: Mapping[str, str], body: bytes) -> Delivery:
    """Parse a webhook request into its delivery id, its event name, and its body as a text file."""
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal("The body must be text in UTF-8, such as JSON.") from None
    if "x-www-form-urlencoded" in headers.get("Content-Type", "") and not _is_json(text):
        text = _form_as_json(text)
    id = next(filter(None, map(headers.get, ID_HEADERS)), "")
    event = headers.get("X-Gitea-Event") or headers.get("X-GitHub-Event", "")
    event = event if re.fullmatch(r"[a-z_]{1,40}", event) else ""
    name = f"webhook-{event}".rstrip("-") + (".json" if _is_json(text) else ".txt")
    return Delivery(id, event, name, storable(text).strip())


def is_signed(headers: Mapping[str, str], body: bytes, *, secret: str) -> bool:
    """Whether a webhook request has a valid HMAC-SHA256 signature made with the secret.

    The formats of Gitea, GitHub and Standard Webhooks are accepted.
    """
    if "Webhook-Signature" in headers:
        return _has_standard_signature(headers, body, secret)
    given = headers.get("X-Gitea-Signature") or headers.get("X-Hub-Signature-256", "")
    expected = hmac.digest(secret.encode(), body, "sha256").hex()
    return hmac.compare_digest(given.removeprefix("sha256=").encode(), expected.encode())


def _has_standard_signature(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    id, sent_at = headers.get("Webhook-Id", ""), headers.get("Webhook-Timestamp", "")
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        is_fresh = abs(int(time.time()) - int(sent_at)) <= CLOCK_SKEW_SECONDS
    except ValueError:
        return False
    signature = hmac.digest(key, f"{id}.{sent_at}.".encode() + body, "sha256")
    expected = b"v1," + base64.b64encode(signature)
    given = headers["Webhook-Signature"].encode().split()
    return bool(key) and is_fresh and any(hmac.compare_digest(one, expected) for one in given)


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _form_as_json(text: str) -> str:
    """Convert a URL-encoded form body to JSON, or return the text unchanged if it is not a form.

    The gate can only trace values in JSON. Gitea and GitHub put theirs in a `payload` field.
    """
    try:
        fields = parse_qs(text, keep_blank_values=True, strict_parsing=True)
    except ValueError:  # curl calls any text a form.
        return text
    if "payload" in fields:
        return fields["payload"][0]
    plain = {name: values[0] if len(values) == 1 else values for name, values in fields.items()}
    return json.dumps(plain, ensure_ascii=False) if plain else text
