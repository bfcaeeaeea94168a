"""The webhook that tells approvers of waiting calls."""

import base64

from django.core.exceptions import ImproperlyConfigured

from assistant.site.environment import env

_SHORTEST_KEY = 24  # Bytes, as in the Standard Webhooks specification.

# Where to post. Unset, nothing is sent.
TOOLCRIB_APPROVAL_WEBHOOK_URL = env.address("TOOLCRIB_APPROVAL_WEBHOOK_URL", "https", "http")
# What signs each message: whsec_ and then the key in base64.
_secret = env.str("TOOLCRIB_APPROVAL_WEBHOOK_SECRET", "")
try:
    APPROVAL_WEBHOOK_KEY = base64.b64decode(_secret.removeprefix("whsec_"), validate=True)
except ValueError:
    APPROVAL_WEBHOOK_KEY = b""
if TOOLCRIB_APPROVAL_WEBHOOK_URL and len(APPROVAL_WEBHOOK_KEY) < _SHORTEST_KEY:
    raise ImproperlyConfigured(
        "TOOLCRIB_APPROVAL_WEBHOOK_SECRET must be set too, to whsec_ and at least "
        f"{_SHORTEST_KEY} bytes in base64. `echo whsec_$(openssl rand -base64 32)` prints one."
    )
