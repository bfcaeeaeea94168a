"""The data folder, and the addresses of the embedded servers that belong to it."""

import fcntl
import hashlib
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from assistant.embedded.account import server_account
from assistant.embedded.errors import SetupError

DATABASE_NAME = "toolcrib"


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Write a file atomically, readable only by its owner."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(mode=0o600)
        draft.write_text(text)
        (os.replace if replace else os.link)(draft, path)


class Home:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(os.environ.get("TOOLCRIB_HOME") or platformdirs.user_data_dir("toolcrib"))

    def folder(self, name: str = "") -> Path:
        """Return the data folder, or a subfolder of it, after creating it if it is missing."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot use {self.path} as the data folder ({error.strerror}). "
                "Set TOOLCRIB_HOME to a folder that you can write to."
            ) from error
        return self.path / name

    def secret_key(self) -> str:
        """Return Django's secret key from the data folder, generating it on first use."""
        file = self.folder() / "secret_key"
        if not file.exists():
            with suppress(FileExistsError):
                write_private(file, secrets.token_urlsafe(48), replace=False)
        return file.read_text().strip()

    def remember_address(self, *, host: str, port: int) -> None:
        """Save the URL on which `toolcrib up` listens, so that other commands can print links."""
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        name = f"[{name}]" if ":" in name else name
        write_private(self.folder("run") / "url", f"http://{name}:{port}")

    @property
    def url(self) -> str:
        with suppress(FileNotFoundError):
            return (self.path / "run" / "url").read_text()
        return "http://127.0.0.1:8000"

    @property
    def sockets(self) -> Path:
        """The folder for the Unix sockets of Postgres and Redis.

        It is in /tmp, because a socket's path may have only about 100 bytes.
        """
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        folder = Path(f"/tmp/toolcrib-{os.geteuid()}-{digest}")
        servers = server_account()
        with suppress(FileNotFoundError):
            if folder.lstat().st_uid not in (os.geteuid(), servers and servers.uid):
                raise SetupError(f"{folder} belongs to another user. Have it removed.")
        return folder

    @property
    def postgres_socket(self) -> Path:
        return self.sockets / ".s.PGSQL.5432"

    @property
    def redis_socket(self) -> Path:
        return self.sockets / "redis.sock"

    @property
    def database_url(self) -> str:
        return f"postgresql://{DATABASE_NAME}@/{DATABASE_NAME}?host={self.sockets}&port=5432"

    @property
    def redis_url(self) -> str:
        return f"unix://{self.redis_socket}"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the data folder for this process, or raise if another Toolcrib is running on it."""
        with (self.folder("run") / "up.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(
                    f"Toolcrib is already running on {self.path}. "
                    "Stop it first, or set TOOLCRIB_HOME to another folder."
                ) from None
            yield
