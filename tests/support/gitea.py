"""A real Gitea on loopback, from conda-forge, with one user and their token."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from assistant.embedded.account import setup_account
from assistant.embedded.installer import install
from assistant.embedded.programs import Bundle
from tests.support.chat import eventually

GITEA = Bundle("gitea", "Gitea", ("gitea 1.25.*",), instead="")
USER = "kim"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


def is_installed():
    """Install it if need be. False if that fails."""
    if not (GITEA.prefix / "complete").exists():
        subprocess.run([sys.executable, "-m", __name__], umask=0o022, check=False)
    return (GITEA.prefix / "complete").exists()


@contextmanager
def running_gitea():
    """Gives a client of its API, signed in as `USER`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "app.ini")).write_text(SETTINGS.format(port=port))
        options = {"cwd": folder, "env": {"HOME": folder, "PATH": str(GITEA.prefix / "bin")}}
        if account := setup_account():  # Gitea refuses to run as root.
            options |= {"user": account.uid, "group": account.gid, "extra_groups": []}
            for path in (folder, settings):
                os.chown(path, *account)
        gitea = [GITEA.prefix / "bin/gitea", "--work-path", folder, "--config", settings]

        def run(command):
            return subprocess.check_output([*gitea, *command.split()], text=True, **options)

        run("migrate")
        password = "--random-password --must-change-password=false"
        run(f"admin user create --username {USER} --email kim@example.org {password}")
        token = run(f"admin user generate-access-token --username {USER} --scopes all --raw")
        headers = {"Authorization": f"Bearer {token.split()[-1]}"}
        base_url = f"http://127.0.0.1:{port}/api/v1"
        with (
            subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **options) as server,
            httpx.Client(base_url=base_url, headers=headers, trust_env=False, timeout=60) as api,
        ):
            try:
                eventually(lambda: _answers(api), seconds=120)
                yield api
            finally:
                server.kill()


def _answers(api):
    with suppress(httpx.TransportError):
        return api.get("/version").is_success


if __name__ == "__main__":
    asyncio.run(install(GITEA))
