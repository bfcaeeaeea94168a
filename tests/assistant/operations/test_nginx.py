"""The site that docker/nginx.conf ships, with only its addresses and certificate changed."""

import os
import shutil
import socket
import subprocess

import pytest

from assistant.embedded.child import wait_until
from assistant.turns.runner import runner
from tests import ROOT
from tests.support.chat import Person
from tests.support.cluster import free_port
from tests.support.model import Script

SITE = ROOT / "docker" / "nginx.conf"
SELF_SIGNED = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
    "-keyout privkey.pem -out fullchain.pem"
)

pytestmark = pytest.mark.skipif(
    not shutil.which("nginx") and not os.environ.get("CI"), reason="nginx is not installed"
)


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxy(site, tmp_path):
    port = free_port()
    subprocess.run(SELF_SIGNED.split(), cwd=tmp_path, check=True, capture_output=True)
    ours = (
        SITE.read_text()
        .replace("127.0.0.1:8000", site.removeprefix("http://"))
        .replace("listen 443", f"listen 127.0.0.1:{port}")
        .replace("/etc/ssl/toolcrib", str(tmp_path))
    )
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {folders}\n{ours} }}"
    )
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            assert wait_until(lambda: is_open(port), seconds=20)
            yield f"https://localhost:{port}"
        finally:
            nginx.terminate()


def test_words_and_heartbeats_pass_through_while_the_model_is_still_writing(proxy, alice, model):
    model.will(Script(text="Hello", ending="stall"))
    behind_nginx = Person(proxy, alice.token)

    with behind_nginx.starts("Hi") as heard:
        heard.listen(until=lambda heard: heard.text == "Hello")
        assert model.streams_open == 1
        for running in runner.turns.values():  # In place of waiting for the next heartbeat.
            runner._loop.call_soon_threadsafe(running.feed.wake)
        assert ": heartbeat" in heard.lines

        behind_nginx.cancels(heard.id)
        assert heard.listen().ending == "cancelled"
