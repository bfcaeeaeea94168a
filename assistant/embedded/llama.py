"""Fetches one `local:` model and serves it with llama.cpp, while the app is already up."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from ctypes.util import find_library
from pathlib import Path

from assistant.embedded.child import Service
from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.model import WHAT_TO_SET, LocalEndpoint, Unavailable, publish
from assistant.embedded.programs import OPENMP, installed
from assistant.embedded.web import LOOPBACK, status_at
from assistant.embedded.weights import fetch

RETRY_SECONDS = 600


class Llama(Service):
    def __init__(self, home: Home, name: str, weights: Path) -> None:
        with socket.create_server((LOOPBACK, 0)) as free:
            self.port = free.getsockname()[1]
        self.endpoint = LocalEndpoint(f"http://{LOOPBACK}:{self.port}/v1", secrets.token_urlsafe())
        command = [sys.executable, "-P", "-m", "assistant.embedded.llama_server"]
        env = server_environment() | {"LLAMA_API_KEY": self.endpoint.api_key}
        super().__init__(home, name, [*command, weights, self.port], env=env)

    def is_ready(self) -> bool:
        return status_at(LOOPBACK, self.port, "/health") == 200


def server_environment() -> dict[str, str]:
    # Threads that spin while they wait make it many times slower on a busy machine.
    env = {"OMP_WAIT_POLICY": "passive", **os.environ}
    if sys.platform == "linux" and not find_library("gomp"):
        libraries = [str(installed(OPENMP).parent / "lib"), env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
    return env


def check_machine() -> None:
    """Raise SetupError if llama.cpp can't run on this machine, before a model is downloaded."""
    command = [sys.executable, "-P", "-c", "import xllamacpp; xllamacpp.get_system_info()"]
    done = subprocess.run(command, env=server_environment(), capture_output=True, text=True)
    if done.returncode == -signal.SIGILL:
        raise SetupError(
            "This processor, or virtual machine, lacks instructions that llama.cpp was built "
            "with: on x86-64, AVX2."
        )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise SetupError(f"llama.cpp can't be loaded on this machine ({cause}).")


def serve(home: Home, *, number: str, name: str) -> None:
    check_machine()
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
