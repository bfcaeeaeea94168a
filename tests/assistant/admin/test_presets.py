"""Each preset's List and Test buttons, against a stand-in with that provider's paths and shapes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from yarl import URL

from assistant.providers import http
from assistant.providers.presets import PRESETS
from tests.assistant.admin.test_models import CALL, MODELS
from tests.support.model import Script
from tests.support.model_requests import Request
from tests.support.model_streams import frames

pytestmark = pytest.mark.django_db(transaction=True)  # A test gives its connection back.

BEARER = ("Authorization", "Bearer own-key")


class Provider(NamedTuple):
    lists_at: str
    answers_at: str
    entry: dict  # The model "m", as it lists it.
    context_tokens: int | None = None
    key_to_list: tuple[str, str] = BEARER
    key_to_ask: tuple[str, str] = BEARER


def compatible(base, context_tokens=None, **entry):
    entry = {"id": "m", "object": "model"} | entry
    return Provider(f"{base}/models", f"{base}/chat/completions", entry, context_tokens)


PROVIDERS = {
    "anthropic": Provider(
        "api.anthropic.com/v1/models?limit=1000",
        "api.anthropic.com/v1/messages",
        {"type": "model", "id": "m", "display_name": "M", "max_input_tokens": 200_000},
        200_000,
        *[("x-api-key", "own-key")] * 2,
    ),
    "openai": Provider("api.openai.com/v1/models", "api.openai.com/v1/responses", {"id": "m"}),
    "azure": Provider(
        "acme.openai.azure.com/openai/deployments?api-version=2023-03-15-preview",
        "acme.openai.azure.com/openai/v1/responses",
        {"id": "m", "model": "gpt-4o", "status": "succeeded", "object": "deployment"},
        key_to_list=("api-key", "own-key"),
    ),
    "gemini": compatible("generativelanguage.googleapis.com/v1beta/openai", id="models/m"),
    "openrouter": compatible("openrouter.ai/api/v1", 163_840, context_length=163_840),
    "mistral": compatible("api.mistral.ai/v1", 131_072, max_context_length=131_072),
    "deepseek": compatible("api.deepseek.com"),
    "groq": compatible("api.groq.com/openai/v1", 131_072, context_window=131_072),
    "ollama": compatible("localhost/v1"),
    "vllm": compatible("localhost/v1", 32_768, max_model_len=32_768),
}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server.provider
        if self.is_for(provider.lists_at, provider.key_to_list):
            self.answer(json.dumps({"object": "list", "data": [provider.entry]}).encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.server.wire, body, self.headers)
        if violations := request.violations():
            self.send_error(400, explain="; ".join(violations))
        elif self.is_for(self.server.provider.answers_at, self.server.provider.key_to_ask):
            script = Script(f"It is {request.results}.") if request.results else CALL
            self.answer(b"".join(data for _, data in frames(request, script)))

    def is_for(self, address, key):
        status = 404 if self.path != f"/{address}" else 401 * (self.headers[key[0]] != key[1])
        if status:
            self.send_error(status)
        return not status

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def stand_in(monkeypatch):
    """Gets every request to a provider, with the provider's host as the first step of its path."""
    route = http.route

    def reroute(base_url, path):
        url, _ = route(base_url, path)
        return URL(f"http://127.0.0.1:{server.server_port}/{url.host}{url.path_qs}"), None

    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        monkeypatch.setattr(http, "route", reroute)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_each_preset_lists_its_models_and_passes_its_test(root, stand_in):
    assert PRESETS.keys() == {*PROVIDERS, "other"}
    for name, provider in PROVIDERS.items():
        start = root.get(f"{MODELS}add/?preset={name}").context["adminform"].form.initial
        address = start["base_url"].replace("<resource>", "acme")
        form = {"wire": start["wire"], "base_url": address, "key": "own-key"}
        stand_in.provider, stand_in.wire = provider, start["wire"]

        listed = root.post(f"{MODELS}try/?list", form).json()
        tested = root.post(f"{MODELS}try/", form | {"model": "m"}).json()

        assert listed.get("models") == [{"id": "m", "context_tokens": provider.context_tokens}], (
            name
        )
        assert [each["outcome"] for each in tested["findings"]][:3] == ["passed"] * 3, tested
        assert start["takes_images"] == (name != "deepseek")
