"""Single sign-on, against a provider on loopback that checks the code, PKCE and the client."""

import base64
import hashlib
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
from django.contrib.auth import get_user
from django.test import Client

from assistant.accounts.links import create_link
from assistant.accounts.users import add_user, group_named
from assistant.site.settings import accounts
from tools.models import Source, Tool, User
from tools.permissions import permitted_tools

pytestmark = pytest.mark.django_db


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        if self.path == "/userinfo":
            return self.answer(provider.claims)
        names = ["authorization_endpoint", "token_endpoint", "jwks_uri"]
        document = {name: f"{provider.url}/{name}" for name in names}
        return self.answer(
            document | {"issuer": provider.url, "userinfo_endpoint": f"{provider.url}/userinfo"}
        )

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        if (form["client_secret"], proof.decode().rstrip("=")) != ("hush", provider.challenge):
            return self.answer({"error": "invalid_grant"}, status=400)
        claims = {"iss": provider.url, "aud": "toolcrib", "exp": time.time() + 60}
        claims |= {"jti": str(uuid.uuid4())} | provider.claims | provider.id_token_only
        return self.answer({"access_token": "a", "id_token": jwt.encode(claims, "k" * 32)})

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class Provider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Endpoints)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def sign_in(self, client=None, query="", id_token_only=None, **claims):
        """Whoever the browser is signed in as, after a round trip to the provider."""
        client = client or Client()
        self.claims = {"sub": "17", "preferred_username": "ada", "groups": ["staff"]} | claims
        self.id_token_only = id_token_only or {}
        asked = dict(parse_qsl(urlsplit(client.get(f"/accounts/sso/start/{query}").url).query))
        self.challenge = asked["code_challenge"]
        client.get(asked["redirect_uri"], {"code": "c", "state": asked["state"]})
        return get_user(client)


@pytest.fixture
def provider(settings):
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        app = accounts._provider | {"client_id": "toolcrib", "secret": "hush"}
        app["settings"] = app["settings"] | {"server_url": server.url}
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}
        settings.TOOLCRIB_OIDC_ISSUER = server.url
        settings.TOOLCRIB_OIDC_GROUPS = ["staff", "/emea/sales=sales"]
        yield server
        server.shutdown()


def groups_of(user):
    return sorted(group.name for group in user.groups.all())


def test_grants_come_and_go_with_the_providers_groups(provider, client):
    tool = Tool.objects.create(source=Source.objects.create(name="crm"), name="find_lead")
    tool.groups.add(group_named("sales"))
    assert "/accounts/sso/start/" in client.get("/accounts/login/").text

    ada = provider.sign_in(groups=["staff", "/emea/sales", "unmapped"])
    assert (ada.username, groups_of(ada)) == ("ada", ["sales", "staff"])
    assert list(permitted_tools(ada).tools) == ["find_lead"]

    ada.groups.add(group_named("given by an admin"))
    assert provider.sign_in(groups=["staff"]) == ada
    assert groups_of(ada) == ["given by an admin", "staff"]
    assert not permitted_tools(ada).tools


def test_only_members_of_a_mapped_group_get_in_unless_all_are_admitted(provider, settings):
    assert provider.sign_in(groups=["unmapped"]).is_anonymous
    assert not User.objects.exists()

    ada = provider.sign_in()
    assert provider.sign_in(groups=[]).is_anonymous
    assert groups_of(ada) == []

    settings.TOOLCRIB_OIDC_ADMIT_ALL = True
    assert provider.sign_in(groups=[]) == ada


def test_groups_may_be_in_the_id_token_alone(provider, settings):
    settings.TOOLCRIB_OIDC_GROUPS_CLAIM = "roles"

    assert groups_of(provider.sign_in(id_token_only={"roles": "staff"})) == ["staff"]


def test_a_local_account_is_never_taken_over(provider, client):
    local = User.objects.create_superuser("ada", "ada@example.org")
    client.force_login(local)

    other = provider.sign_in(client, "?process=connect", email=local.email, email_verified=True)

    assert other.is_authenticated
    assert other != local
    assert not other.is_staff


def test_the_providers_users_have_no_local_way_in(provider, client):
    ada = provider.sign_in(client)

    assert client.get("/accounts/password/set/").status_code == 403
    password = dict.fromkeys(["new_password1", "new_password2"], "a long walk by the river")
    assert Client().post(create_link(user=ada), password).status_code == 403
    assert not User.objects.get().has_usable_password()


def test_the_same_subject_id_from_another_issuer_is_another_person(provider, settings):
    ada = provider.sign_in()
    settings.TOOLCRIB_OIDC_ISSUER = f"{provider.url}/another-realm"

    other = provider.sign_in()

    assert other.is_authenticated
    assert other != ada


def test_a_deactivated_user_stays_out(provider):
    User.objects.filter(pk=provider.sign_in().pk).update(is_active=False)

    assert provider.sign_in().is_anonymous


def test_a_token_for_another_client_is_refused(provider):
    assert provider.sign_in(id_token_only={"aud": "another"}).is_anonymous


def test_local_accounts_still_work_while_the_provider_is_down(provider, client):
    provider.shutdown()
    provider.server_close()

    assert "could not be reached" in client.get("/accounts/sso/start/").text
    client.post(create_link(user=add_user(name="bob")))
    assert get_user(client).username == "bob"
