"""`toolcrib up`: install, start and watch over everything. It loads no Django app."""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from assistant.embedded import web
from assistant.embedded.child import Child, wait_until
from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.model import configured_models, publish
from assistant.embedded.servers import Postgres, Redis, Server, started

SUMMARY = "Install and start what is missing, migrate and serve."
PYTHON = (sys.executable, "-P")  # -P: nothing is imported from the current folder.
TOOLCRIB = (*PYTHON, "-m", "assistant")
LONGEST_RESTART_DELAY = 30


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="toolcrib up", description=SUMMARY)
    web.add_address_options(parser)
    parser.add_argument("--workers", default=1, type=int, help="web workers (%(default)s)")
    options = parser.parse_args(arguments)
    if options.workers < 1:
        parser.error("argument --workers: must be at least 1")
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, begin_to_stop)
    with suppress(KeyboardInterrupt):
        up(Home.from_environment(), host=options.host, port=options.port, workers=options.workers)


def begin_to_stop(*_: object) -> None:
    # One request may arrive twice, from the terminal and through make. Only Ctrl-C insists.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    say("Stopping. Running turns get a moment to finish; Ctrl-C again stops them now.")
    raise KeyboardInterrupt


def up(home: Home, *, host: str, port: int, workers: int) -> None:
    # The web workers load while the database is prepared, and serve once this pipe is closed.
    prepared, preparing = os.pipe()
    with home.claimed(), web.listen(host, port) as listener:
        home.remember_address(host=host, port=port)
        share_metrics(home)
        servers = embedded_servers(home)
        webs = [web_worker(home, n, listener, after=prepared) for n in range(1, workers + 1)]
        background = [celery(home), *model_servers(home)]
        with started(home, servers), stopping([*webs, *background], listener):
            for child in webs:
                child.start()
            prepare()
            os.close(preparing)
            wait_for_first_answer(webs, listener)
            say(f"Toolcrib is running at {os.environ.get('TOOLCRIB_URL') or home.url}")
            for child in background:  # Last, because a turn needs none of them to begin.
                child.start()
            keep_running([*servers, *webs, *background])


def say(message: str) -> None:
    with suppress(OSError):  # A closed terminal must not get in the way of stopping.
        print(message, flush=True)


def share_metrics(home: Home) -> None:
    """Give all child processes one empty Prometheus folder, so that any can report for all."""
    shutil.rmtree(home.folder("run/metrics"))
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(home.folder("run/metrics"))


def embedded_servers(home: Home) -> list[Server]:
    kinds = {"DATABASE_URL": Postgres, "REDIS_URL": Redis}
    return [kind(home) for variable, kind in kinds.items() if not os.environ.get(variable)]


def web_worker(home: Home, number: int, listener: socket.socket, *, after: int) -> Child:
    return Child(
        home,
        f"web-{number}",
        [*TOOLCRIB, "serve", "--fd", listener.fileno(), "--after-fd", after],
        pass_fds=[listener.fileno(), after],
        stop_seconds=3600,  # It keeps its own deadline, from TOOLCRIB_DRAIN_SECONDS.
    )


def celery(home: Home) -> Child:
    # Under root, Celery would recommend an option that `up` does not have.
    command = [*PYTHON, "-Wignore:You're running the worker with superuser", "-m", "celery"]
    command += ["--app", "assistant.site.celery_with_beat", "--quiet", "worker"]
    command += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    return Child(home, "celery", command, stop_seconds=5)


def model_servers(home: Home) -> list[Child]:
    local = [name for name in dict.fromkeys(configured_models()) if name.startswith("local:")]
    names = [name.removeprefix("local:") for name in local]
    for name in names:
        publish(home, name, "The local model is starting. Try again in a moment.")
    return [
        Child(home, f"model-{number}", [*PYTHON, "-m", "assistant.embedded.llama", number, name])
        for number, name in enumerate(names, 1)
    ]


def prepare() -> None:
    if status := subprocess.run([*TOOLCRIB, "prepare"], stdin=subprocess.DEVNULL).returncode:
        sys.exit(status)  # It has said why.


def wait_for_first_answer(webs: Sequence[Child], listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": web.LOOPBACK, "::": "::1"}.get(host, host)

    def answers() -> bool:
        if not all(child.running for child in webs):
            raise SetupError("The web server could not start, for the reason given above.")
        return web.status_at(host, port, "/livez") is not None

    wait_until(answers, seconds=float("inf"))


def keep_running(children: Sequence[Child]) -> None:
    """Watch the child processes for ever, restarting any that exits, with a growing delay."""
    last_start = dict.fromkeys(children, 0.0)
    delay = dict.fromkeys(children, 0.0)
    while True:
        time.sleep(0.25)
        for child in children:
            age = time.monotonic() - last_start[child]
            if child.running or age < delay[child]:
                continue
            say(f"{child.name} stopped unexpectedly. Starting it again.")
            steady = age > 2 * LONGEST_RESTART_DELAY
            delay[child] = 1 if steady else min(2 * delay[child], LONGEST_RESTART_DELAY)
            last_start[child] = time.monotonic()
            try:
                child.start()
            except SetupError as error:
                say(str(error))


@contextmanager
def stopping(children: Sequence[Child], listener: socket.socket) -> Iterator[None]:
    try:
        yield
    finally:
        listener.close()  # New clients are refused, not left waiting.
        try:
            for child in children:
                child.ask_to_stop()
            for child in children:
                child.wait_or_kill()
        finally:
            for child in children:
                child.kill()
