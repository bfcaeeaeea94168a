"""Registration, client-id documents, and forgetting the clients that nobody uses."""

import json
import socket
import ssl
import subprocess
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.db.models import F
from django.test import Client
from oauth2_provider.models import Application

from assistant import tasks
from assistant.accounts.tokens import revoke
from assistant.models import Token
from tests.assistant.oauth.editor import BACK, Editor, opens_mcp, register

pytestmark = pytest.mark.django_db
DEVICE = "urn:ietf:params:oauth:grant-type:device_code"


def test_a_registration_is_cut_down_to_what_is_offered():
    unsafe = ["http://intranet.example/back", "javascript:alert(1)", "https://аpp.example/", 7]

    made = register(grant_types=["implicit", DEVICE], redirect_uris=[*unsafe, BACK]).json()

    assert made["grant_types"] == ["authorization_code", "refresh_token"]
    assert made["redirect_uris"] == [BACK]
    assert register(redirect_uris=unsafe).json()["error"] == "invalid_redirect_uri"
    own = Client(headers={"Authorization": f"Bearer {made['registration_access_token']}"})
    assert own.get(made["registration_client_uri"]).json()["client_id"] == made["client_id"]
    assert own.put(made["registration_client_uri"], {}, "application/json").status_code == 405


def test_a_malformed_or_large_registration_stores_nothing(client):
    for body in (b"", b"[]", b"{", b"\xff", b"[" * 5000, b'{"redirect_uris": "x"}'):
        assert client.post("/oauth/register/", body, "application/json").status_code == 400
    assert client.post("/oauth/register/", {"client_name": "As a form"}).status_code == 400
    assert register(token_endpoint_auth_method={}).status_code == 400
    assert register(client_uri="x" * 9000).status_code == 413
    assert not Application.objects.exists()


def test_registration_is_limited_for_each_address_and_for_all(settings):
    assert "/ip" in settings.ACCOUNT_RATE_LIMITS["register_client"]
    settings.ACCOUNT_RATE_LIMITS = {"register_client": "2/h/ip,3/h/key"}

    def status(address):
        visitor = Client(REMOTE_ADDR=address)
        wish = {"redirect_uris": [BACK]}
        return visitor.post("/oauth/register/", wish, "application/json").status_code

    assert [status("127.0.0.1") for _ in range(3)] == [201, 201, 429]
    assert [status("127.0.0.2") for _ in range(2)] == [201, 429]


def test_a_client_that_nobody_allowed_is_forgotten_after_a_day(editor):
    tokens = editor.signs_in()
    revoked, _unused = Editor(editor.user), register()
    revoked.signs_in()
    revoke([Token.objects.latest("created")])
    Application.objects.update(updated=F("updated") - timedelta(hours=25))
    new = register().json()["client_id"]

    tasks.expire()

    assert {client.client_id for client in Application.objects.all()} == {
        editor.id,
        revoked.id,
        new,
    }
    assert opens_mcp(editor.refreshes(tokens))


class Publisher(HTTPServer):
    """Serves one client's document by https on loopback, and counts connections."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", self.server.url)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(self.server.document).encode())

        def log_message(self, *arguments):
            pass

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.tls, self.connections = tls, 0
        self.url = f"https://localhost:{self.server_port}/client.json"
        self.document = {"client_id": self.url, "client_name": "Chatty", "redirect_uris": [BACK]}

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        return self.tls.wrap_socket(connection, server_side=True), address


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Publisher(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def public(publisher, monkeypatch):
    """The publisher, taken for a public host. It notes each name that is looked up."""
    publisher.looked_up, look_up = [], socket.getaddrinfo

    def noting(host, port, *arguments, **options):
        if port == publisher.server_port:
            publisher.looked_up.append(host)
            host = "127.0.0.1"
        return look_up(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", noting)
    monkeypatch.setattr("oauth2_provider.cimd._ip_is_public", lambda ip: ip == "127.0.0.1")
    return publisher


def test_no_document_is_fetched_from_a_private_address(editor, publisher):
    for host in ("localhost", "127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"):
        client_id = publisher.url.replace("localhost", host)
        page = editor.browser.get(editor.address(client_id=client_id))
        assert page.status_code == 400 and "public address" in page.text

    assert publisher.connections == 0


@pytest.mark.parametrize(
    "declared",
    [
        {},
        {"grant_types": ["authorization_code", "refresh_token", DEVICE]},
        {
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        },
    ],
)
def test_a_client_signs_in_with_the_address_of_its_document(editor, public, declared):
    public.document |= declared
    chatty = Editor(editor.user, public.url)

    page = chatty.browser.get(chatty.address())

    assert "Chatty" in page.text and "published by <b>localhost</b>" in page.text
    assert opens_mcp(chatty.refreshes(chatty.signs_in()))
    # The connection went to the address that was judged, so the name can't change in between.
    assert public.looked_up == ["localhost", "127.0.0.1"]


@pytest.mark.parametrize(
    "flaw",
    [
        {"client_id": "https://localhost/another.json"},
        {"token_endpoint_auth_method": "private_key_jwt"},
        {"redirect_uris": ["http://intranet.example/back"]},
        {"client_uri": "x" * 20_000},
    ],
)
def test_a_flawed_document_makes_no_client(editor, public, flaw):
    public.document |= flaw

    assert editor.browser.get(editor.address(client_id=public.url)).status_code == 400
    assert public.connections == 1 and Application.objects.count() == 1


def test_fetches_are_for_signed_in_people_are_limited_and_follow_no_redirect(editor, public):
    stranger = Editor(editor.user, public.url)
    Client().get(stranger.address(prompt="none"))
    assert stranger.exchanges("code")["error"] == "invalid_client" and public.connections == 0

    editor.browser.get(editor.address(client_id=public.url.replace("client.json", "moved")))
    assert public.connections == 1

    for n in range(12):
        editor.browser.get(editor.address(client_id=f"{public.url}/{n}"))
    assert public.connections == 10
