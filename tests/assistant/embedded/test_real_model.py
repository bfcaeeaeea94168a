"""A real model, served by `toolcrib up`, calls a real tool.

Set TEST_MODEL_FILE to the GGUF file of a small model that can call tools.
"""

import os
from pathlib import Path

import httpx
import pytest

from assistant.embedded.model import LocalEndpoint, local_status
from tests.assistant.embedded.installation import Installation, is_alive
from tests.support.chat import Person

WEIGHTS = Path(os.environ.get("TEST_MODEL_FILE", ""))
CONTEXT_TOKENS = 4096

pytestmark = pytest.mark.skipif(not WEIGHTS.is_file(), reason="TEST_MODEL_FILE names no file")


def test_the_local_model_tells_the_time_in_tokyo(tmp_path):
    environment = {"TOOLCRIB_MODELS": f"local:{WEIGHTS}", "LLAMA_ARG_CTX_SIZE": str(CONTEXT_TOKENS)}
    installation = Installation(tmp_path, LLAMA_ARG_TEMPERATURE="0", **environment)
    try:
        installation.up()
        installation.wait_for(lambda: "is ready" in installation.output, seconds=120)
        token = installation.run("add_user", "alice", "--group", "starter").stdout.split()[-1]
        alice = Person(installation.http.base_url, token)
        alice.http.timeout = 300

        first, second = (alice.says("What's the time in Tokyo?") for _ in range(2))

        call = alice.calls_in(first.conversation)[0]
        assert (call["name"], call["state"]) == ("world_clock", "done")
        assert first.ending == "success" and first.text and "[Sent on" not in first.text
        reading = first.custom("reading")
        assert reading[0]["read"] < reading[0]["total"]
        assert second.custom("reading")[0]["read"] > 0.8 * reading[0]["total"]  # From the cache.
        assert_is_private_and_never_truncates(local_status(installation.home, str(WEIGHTS)))
        server = installation.children["llama-1"]
    finally:
        installation.stop()
    assert not is_alive(server)


def assert_is_private_and_never_truncates(endpoint: LocalEndpoint):
    body = {"messages": [{"role": "user", "content": "word " * CONTEXT_TOKENS}]}
    with httpx.Client(base_url=endpoint.base_url, trust_env=False) as server:
        assert server.post("/chat/completions", json=body).status_code == 401
        server.headers["Authorization"] = f"Bearer {endpoint.api_key}"
        assert "context size" in server.post("/chat/completions", json=body).text
