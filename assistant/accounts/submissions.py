"""Detects a form that is posted again, so a reload shows the same secret and makes no new one."""

import secrets
from dataclasses import dataclass, field

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest
from django.utils.crypto import salted_hmac


@dataclass(frozen=True)
class Submission:
    is_repeat: bool
    _seed: str = field(repr=False)

    def secret(self, label: str = "") -> str:
        """Derive a secret that is the same for each repeat of this post, and is never stored."""
        return _sign(f"secret {label}", self._seed)


def record_submission(request: HttpRequest) -> Submission:
    """Record a form's POST, and return whether it repeats an earlier one, as after a reload.

    Call it in the transaction that acts on the form. A reload sends the same CSRF token again,
    while each newly opened page has another.
    """
    salt = secrets.token_hex(32)
    if "csrfmiddlewaretoken" not in request.POST:
        return Submission(False, salt)
    sent = f"{request.user.pk} {request.path} {request.POST.urlencode()}"
    key = f"submission:{_sign('key', sent)}"
    is_first = cache.add(key, salt, timeout=settings.SESSION_COOKIE_AGE)
    return Submission(not is_first, f"{sent} {cache.get(key, salt)}")


def _sign(purpose: str, text: str) -> str:
    return salted_hmac(f"{__name__} {purpose}", text, algorithm="sha256").hexdigest()
