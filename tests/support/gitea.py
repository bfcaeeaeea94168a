"""A real Gitea on loopback, from conda-forge, with one user and their token."""

import asyncio
import os
import random
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from assistant.embedded.account import setup_account
from assistant.embedded.installer import install
from assistant.embedded.programs import Bundle
from tests.support.chat import eventually

GITEA = Bundle("gitea", "Gitea", ("gitea 1.25.*",), instead="")
USER = "kim"
PASSWORD = "only-on-loopback"
REPOSITORIES = ("depot", "harbour", "fleet", "customs")
LABELS = ("bug", "feature", "question")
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
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Error
"""
# What a scripted model writes to total the issues by label.
TOTAL_BY_LABEL = f"""
totals = {{}}
for repo in {REPOSITORIES}:
    for page in range(1, 100):
        wanted = {{"owner": "{USER}", "repo": repo, "limit": 50, "page": page}}
        for issue in call("issueListIssues", wanted):
            for label in issue["labels"]:
                totals[label["name"]] = totals.get(label["name"], 0) + 1
        if 'rel="next"' not in headers().get("link", ""):
            break
dict(sorted(totals.items()))
"""


def is_installed():
    """Install it if need be. False if that fails."""
    if not (GITEA.prefix / "complete").exists():
        subprocess.run([sys.executable, "-m", __name__], umask=0o022, check=False)
    return (GITEA.prefix / "complete").exists()


@contextmanager
def running_gitea(others=()):
    """Gives a client of its API, signed in as `USER`. `others` are further users."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "app.ini")).write_text(SETTINGS.format(port=port))
        programs = f"{GITEA.prefix / 'bin'}:{os.defpath}"  # Its Git hooks need bash.
        options = {"cwd": folder, "env": {"HOME": folder, "PATH": programs}}
        if account := setup_account():  # Gitea refuses to run as root.
            options |= {"user": account.uid, "group": account.gid, "extra_groups": []}
            for path in (folder, settings):
                os.chown(path, *account)
        gitea = [GITEA.prefix / "bin/gitea", "--work-path", folder, "--config", settings]

        def run(command):
            return subprocess.check_output([*gitea, *command.split()], text=True, **options)

        run("migrate")
        password = f"--password {PASSWORD} --must-change-password=false"
        for name in (USER, *others):
            run(f"admin user create --username {name} --email {name}@example.org {password}")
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


def add_issues(api, *, private):
    """Give each of `REPOSITORIES` 60 issues. Returns how many of them all have each label."""
    totals, chance = Counter(), random.Random(1)

    def post(path, **body):
        return api.post(path, json=body).raise_for_status().json()["id"]

    for name in REPOSITORIES:
        post("/user/repos", name=name, private=private)
        path = f"/repos/{USER}/{name}"
        ids = {label: post(f"{path}/labels", name=label, color="#336699") for label in LABELS}
        for number in range(60):
            labels = chance.sample(LABELS, chance.choice([0, 1, 1, 2]))
            issue = {"title": f"Crate {number} is late", "body": "It left the depot. " * 20}
            post(f"{path}/issues", **issue, labels=[ids[label] for label in labels])
            totals.update(labels)
    return dict(sorted(totals.items()))


def _answers(api):
    with suppress(httpx.TransportError):
        return api.get("/version").is_success


if __name__ == "__main__":
    asyncio.run(install(GITEA))
