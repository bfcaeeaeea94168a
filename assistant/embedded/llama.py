"""Fetches one `local:` model and serves it with llama.cpp, while the app is already up."""

import http.client
import os
import secrets
import signal
import socket
import sys
import time
from contextlib import closing, suppress
from ctypes.util import find_library
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tqdm import tqdm  # type: ignore[import-untyped]

from assistant.embedded.child import Service
from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.model import WHAT_TO_SET, LocalEndpoint, Unavailable, publish
from assistant.embedded.programs import OPENMP, installed
from assistant.embedded.web import LOOPBACK

RETRY_SECONDS = 600


class Llama(Service):
    def __init__(self, home: Home, name: str, weights: Path) -> None:
        with socket.create_server((LOOPBACK, 0)) as free:
            self.port = free.getsockname()[1]
        self.endpoint = LocalEndpoint(f"http://{LOOPBACK}:{self.port}/v1", secrets.token_urlsafe())
        command = [sys.executable, "-P", "-m", "assistant.embedded.llama_server"]
        # Threads that spin while they wait make it many times slower on a busy machine.
        env = {"OMP_WAIT_POLICY": "passive", **os.environ, "LLAMA_API_KEY": self.endpoint.api_key}
        if sys.platform == "linux" and not find_library("gomp"):
            libraries = [str(installed(OPENMP).parent / "lib"), env.get("LD_LIBRARY_PATH")]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        super().__init__(home, name, [*command, weights, self.port], env=env)

    def why_it_failed(self) -> str:
        if self.process and self.process.poll() == -signal.SIGILL:
            return "This processor, or virtual machine, lacks the AVX2 instructions."
        return super().why_it_failed()

    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=1)
        with closing(connection), suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False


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
                size = f"{percent}% of {self.total / 1e9:.1f} GB"
                publish(home, name, message := f"The local model is still downloading: {size}.")
                if percent // 10 > Progress.percent // 10:
                    print(message, flush=True)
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
            message = f"The local model {name} is unavailable. {error} {WHAT_TO_SET}"
            publish(home, name, Unavailable(message))
            print(message, flush=True)
            time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
