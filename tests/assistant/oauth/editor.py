"""An OAuth client that speaks plain HTTP, so that a test can send exactly what it wants."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.conf import settings
from django.test import Client

from assistant.accounts.tokens import TokenRefused, authenticate
from assistant.models import Token
from tests.assistant.admin.helpers import browser_of

BACK = "http://localhost:5551/back"
VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]


def register(**metadata):
    usual = {"client_name": "Editor", "redirect_uris": [BACK], "token_endpoint_auth_method": "none"}
    return Client().post("/oauth/register/", usual | metadata, "application/json")


def query_of(redirect):
    return dict(parse_qsl(urlsplit(redirect["Location"]).query))


def opens_mcp(tokens):
    try:
        return bool(authenticate(tokens["access_token"], scope=Token.Scope.TOOLS))
    except TokenRefused:
        return False


class Editor:
    """An OAuth client, and the browser of the person who uses it."""

    def __init__(self, user, client_id=None):
        self.user, self.browser = user, browser_of(user)
        self.id = client_id or register().json()["client_id"]

    def address(self, **changes):
        asked = {
            "client_id": self.id,
            "response_type": "code",
            "redirect_uri": BACK,
            "state": "s&1",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "resource": f"{settings.TOOLCRIB_URL}/mcp",
        } | changes
        return "/oauth/authorize/?" + urlencode({k: v for k, v in asked.items() if v is not None})

    def gets_code(self, assistant="", **changes):
        form = {"allow": "1", "assistant": assistant}
        return query_of(self.browser.post(self.address(**changes), form))["code"]

    def posts(self, path, **form):
        body = urlencode({"client_id": self.id} | form)
        return Client().post(path, body, "application/x-www-form-urlencoded")

    def exchanges(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": BACK} | changes
        return self.posts("/oauth/token/", grant_type="authorization_code", **form).json()

    def signs_in(self, assistant=""):
        return self.exchanges(self.gets_code(assistant))

    def refreshes(self, tokens, **more):
        form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return self.posts("/oauth/token/", **form, **more).json()
