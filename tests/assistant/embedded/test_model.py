import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connection

from assistant.embedded import llama, weights
from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.model import (
    NOT_NEEDED,
    LocalEndpoint,
    Unavailable,
    configured_models,
    local_status,
    publish,
)
from assistant.models import ConnectedModel
from tests.support.chat import eventually

WEIGHTS = b"GGUF" * 100_000


@pytest.mark.parametrize(
    ("environment", "kinds"),
    [
        ({}, ["local"]),
        ({"TOOLCRIB_MODELS": "none", "OPENAI_API_KEY": "k"}, []),
        ({"TOOLCRIB_MODELS": " ", "OPENAI_API_KEY": ""}, ["local"]),
        ({"OPENAI_API_KEY": "k"}, ["openai-responses"]),
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}, ["anthropic", "openai-responses"]),
        (
            {"TOOLCRIB_MODELS": "local:a, openai-chat:b,", "OPENAI_API_KEY": "k"},
            ["local", "openai-chat"],
        ),
    ],
)
def test_named_models_come_before_a_vendors_default_before_the_embedded_one(
    monkeypatch, environment, kinds
):
    for name in ("TOOLCRIB_MODELS", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    assert [model.partition(":")[0] for model in configured_models()] == kinds


def test_workers_learn_where_the_model_is_or_what_to_set(tmp_path):
    home = Home(tmp_path)
    home.folder("run")
    assert "TOOLCRIB_MODELS" in local_status(home, "a.gguf").message

    for status in ("Loading.", Unavailable("No."), LocalEndpoint("http://127.0.0.1:1/v1", "key")):
        publish(home, "a.gguf", status)
        assert repr(local_status(home, "a.gguf")) == repr(status)


class Hub(BaseHTTPRequestHandler):
    stalls = False
    hung_up = False

    def do_HEAD(self):
        self.send_response(200 if self.path.endswith("/model.gguf") else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", "b" * 64)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if Hub.stalls:
            Hub.stalls = False
            self.rfile.read()
            Hub.hung_up = True
        else:
            self.wfile.write(WEIGHTS)


@pytest.fixture
def home_with_hub(tmp_path, monkeypatch):
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        address = (
            f"http://127.0.0.1:{hub.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        )
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")  # For children.
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        Home(tmp_path).folder("run")
        yield Home(tmp_path)
        hub.shutdown()


def test_a_download_tells_users_how_far_it_is(home_with_hub):
    name = "owner/repository/model.gguf"

    assert weights.fetch(home_with_hub, name).read_bytes() == WEIGHTS
    assert "still downloading: 100%" in local_status(home_with_hub, name)


@pytest.mark.parametrize(
    ("name", "cause"), [("owner/repository/typo.gguf", "404"), ("/no/such.gguf", "neither a file")]
)
def test_a_model_that_cannot_be_fetched_names_the_cause(home_with_hub, name, cause):
    with pytest.raises(SetupError, match=cause):
        weights.fetch(home_with_hub, name)


def test_the_default_is_downloaded_only_while_someone_has_no_other_model(
    home_with_hub, transactional_db, monkeypatch
):
    name, database = "owner/repository/model.gguf", connection.settings_dict["NAME"]
    address = Home.from_environment().database_url.replace("@/toolcrib", f"@/{database}")
    monkeypatch.setenv("DATABASE_URL", address)
    monkeypatch.delenv("TOOLCRIB_MODELS")
    monkeypatch.setattr(weights, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(Hub, "stalls", True)

    with ThreadPoolExecutor() as thread:
        fetched = thread.submit(weights.fetch, home_with_hub, name)
        try:
            eventually(lambda: not Hub.stalls, seconds=60)
            ConnectedModel.objects.create(name="hosted")
            eventually(lambda: Hub.hung_up and local_status(home_with_hub, name) == NOT_NEEDED)
        finally:
            ConnectedModel.objects.update(everyone=False)

    assert fetched.result().read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        ("import os, signal; os.kill(os.getpid(), signal.SIGILL)", "AVX2"),
        ("raise ImportError('wrong ELF class')", "wrong ELF class"),
    ],
)
def test_a_machine_that_cannot_run_it_is_told_before_any_download(
    home_with_hub, tmp_path, monkeypatch, library, cause
):
    (tmp_path / "xllamacpp.py").write_text(library)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    with pytest.raises(SetupError, match=cause):
        llama.serve(home_with_hub, number="1", name="owner/repository/model.gguf")
    assert not (tmp_path / "cache").exists()
