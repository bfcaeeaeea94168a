"""`toolcrib up`, with real processes."""

import os
import pwd
import re
import signal
import socket
import stat

import psutil
import psycopg
import pytest

from assistant.embedded.child import wait_until
from assistant.embedded.servers import running_servers
from tests.assistant.embedded.installation import Installation, is_alive
from tests.support.cluster import free_port

CHILDREN = {"postgres", "redis", "web-1", "celery"}
ALICE_IS_ASKED = """
from django.core.management import call_command
call_command("add_user", "alice")
alice = User.objects.get(username="alice")
alice.calls.create(workspace=alice.workspaces.create(), name="send_mail", state="waiting")
"""


def rows(home, table, columns="*"):
    with psycopg.connect(home.database_url) as database:
        return database.execute(f"SELECT {columns} FROM {table} ORDER BY 1").fetchall()


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("a home with spaces"))
    yield installation
    installation.stop()


@pytest.fixture
def running(installation):
    if not installation.process or installation.process.poll() is not None:
        installation.up()
    installation.wait_for(lambda: set(installation.children) == CHILDREN)
    return installation


def test_the_first_start_serves_pages_and_prints_a_way_to_sign_in(running):
    [link] = re.findall(r"http://\S+/accounts/link/\S+", running.output)

    assert running.http.get(link).status_code == 200
    assert running.http.get("/static/admin/css/base.css").status_code == 200
    assert running.is_ready()


def test_only_the_owner_can_read_the_data_and_the_key(running):
    assert stat.S_IMODE(running.home.path.stat().st_mode) == 0o700
    assert stat.S_IMODE(running.home.sockets.stat().st_mode) == 0o700
    assert stat.S_IMODE((running.home.path / "secret_key").stat().st_mode) == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root runs the servers as someone else.")
def test_under_root_no_account_shares_the_servers_user_id_even_in_an_old_home(running):
    running.stop()
    data, nobody = running.home.path / "postgres", pwd.getpwnam("nobody")
    for path in (data, *data.rglob("*")):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)

    running.up()

    servers = [psutil.Process(running.children[name]) for name in ("postgres", "redis")]
    owners = {path.stat().st_uid for path in (running.home.sockets, data, data / "pg_hba.conf")}
    [uid] = owners | {server.uids().real for server in servers}
    assert uid not in {account.pw_uid for account in pwd.getpwall()}
    assert running.is_ready()


def test_a_second_start_is_refused_and_harms_nothing(running):
    assert "already running" in running.refusal("up", "--port", free_port())
    assert running.is_ready()


def test_a_busy_port_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port}" in Installation(tmp_path).refusal("up", "--port", port)


def test_children_that_die_are_started_again(running):
    before = running.children
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)

    running.wait_for(lambda: all(running.children.get(n, p) != p for n, p in before.items()))
    running.wait_for(running.is_ready)


def test_a_backup_taken_while_serving_restores_all_but_approvals_and_links(running, tmp_path):
    assert running.run("shell", "--command", ALICE_IS_ASKED).returncode == 0
    attachment = "media/attachments/résumé 1.bin"
    (running.home.path / attachment).parent.mkdir(parents=True, exist_ok=True)
    (running.home.path / attachment).write_bytes(bytes(range(256)))
    backup, copy = tmp_path / "backup.zip", Installation(tmp_path)
    copy.home.folder("media")
    copy.home.folder("media/attachments")
    (copy.home.path / attachment).write_bytes(bytes(range(9)))  # From an interrupted restore.

    assert running.run("backup", backup).returncode == 0
    assert copy.run("restore", backup).returncode == 0

    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "nothing was changed" in running.refusal("restore", backup)
    for name in (attachment, "secret_key", "encryption_keys"):
        assert (copy.home.path / name).read_bytes() == (running.home.path / name).read_bytes()
    with running_servers(copy.home):
        assert rows(copy.home, "tools_user") == rows(running.home, "tools_user")
        assert rows(copy.home, "assistant_token") == rows(running.home, "assistant_token") != []
        # Either may have been used since the backup.
        assert rows(copy.home, "tools_call", "state") == [("withdrawn",)]
        assert rows(copy.home, "assistant_signinlink") == []
    assert stat.S_IMODE((copy.home.path / attachment).stat().st_mode) == 0o600


def test_it_starts_cleanly_after_being_killed(running):
    orphans = running.children.values()
    running.stop(signal.SIGKILL)

    running.up()

    assert running.is_ready()
    assert wait_until(lambda: not any(map(is_alive, orphans)), seconds=30)


def test_ctrl_c_leaves_nothing_running(running):
    assert running.stop(signal.SIGINT) == 0

    assert not any(map(is_alive, running.children.values()))
    assert not running.home.sockets.exists()


def test_a_command_says_so_when_the_servers_are_down(tmp_path):
    assert "toolcrib up" in Installation(tmp_path).refusal("add_user", "alice")


def test_data_of_another_postgres_major_is_refused_untouched(tmp_path):
    old = Installation(tmp_path)
    version = old.home.folder("postgres") / "PG_VERSION"
    version.write_text("15\n")

    assert "Postgres 15" in old.refusal("up", "--port", old.port)
    assert list(version.parent.iterdir()) == [version]
    assert version.read_text() == "15\n"
