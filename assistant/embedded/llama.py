"""Fetches one `local:` model and serves it with llama.cpp, while the app is already up."""

import http.client
import os
import secrets
import signal
import socket
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tqdm import tqdm  # type: ignore[import-untyped]

from assistant.embedded.child import Service
from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.model import LOCAL_CONTEXT_TOKENS, WHAT_TO_SET, LocalEndpoint, publish
from assistant.embedded.programs import LLAMA, installed
from assistant.embedded.web import LOOPBACK

DEFAULT_TUNING = {
    "LLAMA_ARG_CTX_SIZE": str(LOCAL_CONTEXT_TOKENS),
    "LLAMA_ARG_N_PARALLEL": "1",  # Requests take turns, so that each has the whole context.
    "LLAMA_ARG_CACHE_RAM": "1024",  # MiB of cached prompts.
}
RETRY_SECONDS = 600


class Llama(Service):
    def __init__(self, home: Home, name: str, weights: Path) -> None:
        with socket.create_server((LOOPBACK, 0)) as free:
            self.port = free.getsockname()[1]
        self.endpoint = LocalEndpoint(f"http://{LOOPBACK}:{self.port}/v1", secrets.token_urlsafe())
        command: list[object] = [installed(LLAMA) / "llama-server", "--model", weights]
        command += ["--host", LOOPBACK, "--port", self.port, "--jinja", "--no-webui"]
        # llama.cpp reads any of its options from LLAMA_ARG_*, so operators can tune it.
        tuning = {key: value for key, value in os.environ.items() if key.startswith("LLAMA_ARG_")}
        env = DEFAULT_TUNING | tuning | {"LLAMA_API_KEY": self.endpoint.api_key}
        super().__init__(home, name, command, env=env)

    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=1)
        with closing(connection), suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False


def report(home: Home, name: str, message: str) -> None:
    publish(home, name, message)
    print(message, flush=True)


def fetch(home: Home, name: str) -> Path:
    """The weights: a file on this machine, or OWNER/REPOSITORY/FILE on Hugging Face."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if name.startswith(("/", ".", "~")) or name.count("/") < 2:
        raise SetupError("It is neither a file nor OWNER/REPOSITORY/FILE.gguf on Hugging Face.")
    owner, repository, file = name.split("/", 2)
    if isinstance(cached := try_to_load_from_cache(f"{owner}/{repository}", file), str):
        return Path(cached)

    class Progress(tqdm):  # type: ignore[misc]
        percent = -1  # On the class, because the hub may draw two bars for one file.

        def display(self, *_: Any, **__: Any) -> None:
            if self.total and (percent := int(100 * self.n / self.total)) > Progress.percent:
                tell = report if percent // 10 > Progress.percent // 10 else publish
                size = f"{percent}% of {self.total / 1e9:.1f} GB"
                tell(home, name, f"The local model is still downloading: {size}.")
                Progress.percent = percent

    try:
        return Path(hf_hub_download(f"{owner}/{repository}", file, tqdm_class=Progress))
    except Exception as error:  # The hub, its transports and the disk share no base class.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(". ")
        raise SetupError(f"It could not be downloaded ({cause}).") from error


def serve(home: Home, *, number: str, name: str) -> None:
    weights = fetch(home, name)
    publish(home, name, "The local model is loading. Try again in a moment.")
    llama = Llama(home, f"llama-{number}", weights)
    try:
        llama.start()
        publish(home, name, llama.endpoint)
        print(f"The local model {weights.name} is ready.", flush=True)
        while llama.running:
            time.sleep(1)
    finally:
        publish(home, name, "The local model is restarting. Try again in a moment.")
        llama.kill()


def main(number: str, name: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    home = Home.from_environment()
    while True:
        try:
            return serve(home, number=number, name=name)
        except SetupError as error:
            report(home, name, f"The local model {name} is unavailable. {error} {WHAT_TO_SET}")
            time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
