"""An OpenID Connect provider on loopback. It checks PKCE and the client, and rotates its tokens."""

import base64
import hashlib
import json
import threading
import time
import uuid
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
from django.contrib.auth import get_user
from django.db.models import F
from django.test import Client

from assistant.site import settings as site_settings
from tools.credentials.provider import _discover
from tools.models import SignOn, User

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
ON_BEHALF = "urn:ietf:params:oauth:grant-type:jwt-bearer"
ENTRA = {"msgraph_host": "graph.microsoft.com"}
GOOGLE = {"issuer": "https://accounts.google.com", "scopes_supported": ["openid", "email"]}


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/userinfo":
            self.server.before_userinfo()
            return self.answer(self.server.people[self.bearer()["sub"]])
        return self.answer(self.server.metadata)

    def do_POST(self):
        provider, body = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/v1.0/me/checkMemberGroups":
            return self.check_member_groups(json.loads(body)["groupIds"])
        form = dict(parse_qsl(body))
        provider.forms.append(form)
        basic = f"Basic {base64.b64encode(b'toolcrib:hush').decode()}"
        if form.get("client_secret") != "hush" and self.headers["Authorization"] != basic:
            return self.answer({"error": "invalid_client"}, status=401)
        if provider.failure:
            return self.answer(*provider.failure)
        with provider.lock:
            answer = provider.grant(form)
        if provider.answers_to_lose:
            provider.answers_to_lose -= 1
            return None
        return self.answer(answer, status=400 if "error" in answer else 200)

    def check_member_groups(self, asked):
        """As Microsoft Graph documents it."""
        held = self.server.graph_groups
        if held is None or len(asked) > 20 or self.bearer()["aud"] != "userinfo":
            return self.answer({"error": {"code": "Request_BadRequest"}}, status=400)
        return self.answer({"value": [group for group in asked if group in held]})

    def bearer(self):
        return self.server.access_tokens[self.headers["Authorization"].removeprefix("Bearer ")]

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Endpoints)
        self.url = f"http://127.0.0.1:{self.server_port}"
        names = ["authorization_endpoint", "token_endpoint", "jwks_uri"]
        self.metadata = {name: f"{self.url}/{name}" for name in names} | {
            "issuer": self.url,
            "userinfo_endpoint": f"{self.url}/userinfo",
            "scopes_supported": ["openid", "offline_access"],
        }
        self.lock, self.forms = threading.Lock(), []
        self.people, self.access_tokens, self.refresh_tokens = {}, {}, {}
        self.rotates, self.lifetime, self.left_out = True, 3600, set()
        self.failure, self.answers_to_lose, self.before_userinfo = None, 0, lambda: None

    def sign_in(self, client=None, query="", id_token_only=None, **claims):
        """Whoever the browser is signed in as, after a round trip to the provider."""
        client = client or Client()
        claims = {"sub": "17", "preferred_username": "ada", "groups": ["staff"]} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        self.people[claims["sub"]], self.id_token_only = claims, id_token_only or {}
        self.asked = dict(parse_qsl(urlsplit(client.get(f"/accounts/sso/start/{query}").url).query))
        client.get(
            self.asked["redirect_uri"], {"code": claims["sub"], "state": self.asked["state"]}
        )
        return get_user(client)

    def requests_for(self, grant_type):
        return [form for form in self.forms if form["grant_type"] == grant_type]

    def grant(self, form):
        if form["grant_type"] == "authorization_code":
            proof = base64.urlsafe_b64encode(
                hashlib.sha256(form["code_verifier"].encode()).digest()
            )
            is_proven = proof.decode().rstrip("=") == self.asked["code_challenge"]
            return self.tokens_for(form["code"] if is_proven else None)
        if form["grant_type"] == "refresh_token":
            if "msgraph_host" in self.metadata and "scope" not in form:
                return {"error": "invalid_request"}
            find = self.refresh_tokens.pop if self.rotates else self.refresh_tokens.get
            audience = "toolcrib" if form.get("scope") == "toolcrib/.default" else "userinfo"
            return self.tokens_for(find(form["refresh_token"], None), audience)
        return self.exchange(form)

    def exchange(self, form):
        is_entra = "msgraph_host" in self.metadata
        if form["grant_type"] != (ON_BEHALF if is_entra else EXCHANGE):
            return {"error": "unsupported_grant_type"}
        given = self.access_tokens.get(form["assertion" if is_entra else "subject_token"])
        if (
            not given
            or given["sub"] not in self.people
            or (is_entra and given["aud"] != "toolcrib")
        ):
            return {"error": "invalid_grant" if is_entra else "invalid_request"}
        audience = form["scope"].split()[0].rpartition("/")[0] if is_entra else form["audience"]
        return self.access_for(given["sub"], audience)

    def tokens_for(self, subject, audience="userinfo"):
        if subject not in self.people:
            return {"error": "invalid_grant"}
        claims = {"iss": self.metadata["issuer"], "aud": "toolcrib", "exp": time.time() + 600}
        claims |= {"jti": uuid.uuid4().hex} | self.people[subject] | self.id_token_only
        self.refresh_tokens[refresh := uuid.uuid4().hex] = subject
        more = {"id_token": jwt.encode(claims, "k" * 32), "refresh_token": refresh}
        return self.access_for(subject, audience) | {
            n: more[n] for n in more.keys() - self.left_out
        }

    def access_for(self, subject, audience):
        self.access_tokens[token := uuid.uuid4().hex] = {"sub": subject, "aud": audience}
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}


@contextmanager
def serving(settings):
    """Run a provider, and make it the site's."""
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        app = site_settings._provider | {"client_id": "toolcrib", "secret": "hush"}
        app["settings"] = app["settings"] | {"server_url": server.url}
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}
        settings.TOOLCRIB_OIDC_ISSUER = server.url
        settings.TOOLCRIB_OIDC_CLIENT_ID, settings.TOOLCRIB_OIDC_CLIENT_SECRET = "toolcrib", "hush"
        settings.TOOLCRIB_OIDC_GROUPS = ["staff", "/emea/sales=sales"]
        _discover.cache_clear()
        try:
            yield server
        finally:
            server.shutdown()


def pass_time(**span):
    """Make every sign-in and check older."""
    ago = timedelta(**span)
    User.objects.update(access_until=F("access_until") - ago)
    SignOn.objects.update(signed_in=F("signed_in") - ago, check_at=F("check_at") - ago)
