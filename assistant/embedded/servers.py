"""The embedded Postgres and Redis, reachable only through sockets in a private folder."""

import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from assistant.embedded.account import (
    Account,
    hand_over,
    make_folder,
    server_account,
    setup_account,
)
from assistant.embedded.child import Service
from assistant.embedded.errors import SetupError
from assistant.embedded.home import DATABASE_NAME, Home
from assistant.embedded.programs import POSTGRES_MAJOR, SERVERS, installed

POSTGRES_SETTINGS = {
    "listen_addresses": "",
    "max_connections": "300",
    "shared_buffers": "128MB",
    "jit": "off",
    # Postgres would otherwise log failed statements, and with them what people wrote.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


def answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def server_options(folder: Path, account: Account | None) -> dict[str, Any]:
    """Popen options that run a server in `folder`, without root and without our API keys."""
    options: dict[str, Any] = {"cwd": folder, "env": {"LC_ALL": "C", "TZ": "UTC"}}
    if account:
        options |= {"user": account.uid, "group": account.gid, "extra_groups": []}
    return options


def as_seen_from_inside(folder: Path) -> str:
    """The path by which a server process that runs in `folder` can refer to that folder.

    The server's account may not be able to enter the folder's parents.
    """
    return "/proc/self/cwd" if server_account() and sys.platform == "linux" else str(folder)


class Server(Service):
    def __init__(self, home: Home, name: str, command: Sequence[object], *, folder: Path) -> None:
        options = server_options(folder, server_account())
        super().__init__(home, name, command, stop_seconds=30, **options)

    def start(self) -> None:
        make_folder(self.home.sockets, server_account())
        super().start()


class Postgres(Server):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def __init__(self, home: Home) -> None:
        self.data = home.folder() / "postgres"
        self._refuse_another_major()
        self.programs = installed(SERVERS)
        command = [self.programs / "postgres", "-D", as_seen_from_inside(self.data)]
        command += ["-k", home.sockets]
        command += [f"--{name}={value}" for name, value in POSTGRES_SETTINGS.items()]
        super().__init__(home, "postgres", command, folder=self.data)

    def is_ready(self) -> bool:
        with suppress(FileNotFoundError):
            return (self.data / "postmaster.pid").read_text().split()[-1:] == ["ready"]
        return False

    def spawn(self, **options: Any) -> "subprocess.Popen[bytes]":
        if not self.data.exists():
            self._create_cluster()
        hand_over(self.data, server_account())
        # Our own lock shows that no Postgres is left. These two would mistake any process that
        # has since been given the old id for one.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        Path(f"{self.home.postgres_socket}.lock").unlink(missing_ok=True)
        return super().spawn(**options)

    def _refuse_another_major(self) -> None:
        version = self.data / "PG_VERSION"
        if version.exists() and (found := version.read_text().strip()) != POSTGRES_MAJOR:
            raise SetupError(
                f"{self.data} holds data of Postgres {found}, and this Toolcrib runs Postgres "
                f"{POSTGRES_MAJOR}. Nothing was changed. Run `toolcrib backup` with the release "
                "that made it, then `toolcrib restore` into a new TOOLCRIB_HOME."
            )

    def _create_cluster(self) -> None:
        """Initialise the Postgres data folder and database, under a temporary name until done."""
        draft = self.data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        make_folder(draft, setup_account())
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=und"]
        self._run(draft, "initdb", f"--username={DATABASE_NAME}", "--auth=trust", *locale)
        self._run(draft, "postgres", "--single", sql=f"CREATE DATABASE {DATABASE_NAME}")
        draft.rename(self.data)

    def _run(self, folder: Path, program: str, *arguments: str, sql: str = "") -> None:
        command = [str(self.programs / program), *arguments, "-D", as_seen_from_inside(folder)]
        command += ["postgres"] if sql else []
        options = server_options(folder, setup_account())
        done = subprocess.run(command, input=sql, capture_output=True, text=True, **options)
        if done.returncode:
            raise SetupError(f"Could not create the database: {' '.join(done.stderr.split())}")


class Redis(Server):
    """The embedded Redis server, which is Valkey. It saves nothing to disk."""

    def __init__(self, home: Home) -> None:
        command: list[object] = [installed(SERVERS) / "valkey-server", "--port", 0, "--save", ""]
        command += ["--unixsocket", home.redis_socket, "--loglevel", "warning"]
        super().__init__(home, "redis", command, folder=home.sockets)

    def is_ready(self) -> bool:
        return answers(self.home.redis_socket)


class Servers(NamedTuple):
    """The embedded Postgres and Redis, as a pair."""

    postgres: Postgres
    redis: Redis


@contextmanager
def started(home: Home, servers: Sequence[Server]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home.sockets, ignore_errors=True)
        for server in servers:
            stack.callback(server.stop)
            server.start()
        yield


@contextmanager
def running_servers(home: Home) -> Iterator[Servers]:
    with home.claimed():
        servers = Servers(Postgres(home), Redis(home))
        with started(home, servers):
            yield servers
