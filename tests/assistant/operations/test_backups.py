"""Refusals, and files that come and go meanwhile. The round trip is in embedded/test_up.py."""

import subprocess
import sys
from zipfile import ZipFile

import psycopg
import pytest
from django.core.management import call_command

from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers
from assistant.models import Attachment
from assistant.operations import backups, restore_mark
from assistant.operations.backups import restore_key
from tests.assistant.embedded.installation import Installation
from tools.models import Call

INDEX = b"PK\x01\x02"


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def test_a_backup_never_replaces_a_file(tmp_path):
    earlier = tmp_path / "backup.zip"
    earlier.write_text("earlier")

    with pytest.raises(SetupError, match="already exists"):
        call_command("backup", earlier)
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-30],
        lambda whole: whole.replace(b"rows", b"rot!"),
        lambda whole: whole.replace(b"database.dump", b"something.txt"),
        lambda whole: flipped(whole, whole.rindex(INDEX) + 8),
        lambda whole: flipped(whole, whole.rindex(INDEX) + 10),
    ],
    ids=["cut off", "corrupt", "another zip", "flags in the index", "method in the index"],
)
def test_a_damaged_backup_is_refused(tmp_path, damage):
    backup = tmp_path / "backup.zip"
    with ZipFile(backup, "w") as archive:
        archive.writestr("database.dump", "rows")
    backup.write_bytes(damage(backup.read_bytes()))

    with pytest.raises(SetupError, match="damaged"):
        call_command("restore", backup)


def test_no_key_is_lost_however_often_one_is_restored_over_it(tmp_path, settings):
    settings.TOOLCRIB_HOME = Home(tmp_path)

    for key in "abc":
        restore_key("encryption_keys", key)

    assert sorted(file.read_text() for file in tmp_path.iterdir()) == ["a", "b", "c"]


def test_a_row_whose_file_is_deleted_during_a_backup_is_left_out(alice, tmp_path, monkeypatch):
    def attach(name):
        conversation = alice.says("Read it", files=[(name, name.encode())]).conversation
        return conversation, Attachment.objects.get(name=name).stored.content.name

    _, kept = attach("kept.txt")
    add_files, fleeting = backups.add_files, []

    def add_while_people_work(archive, names):
        """A file arrives after storage was listed, and goes after the rows were read."""
        names = list(names)
        if fleeting:
            alice.http.delete(f"/api/conversations/{fleeting[0]}/")
        else:
            fleeting.extend(attach("fleeting.txt"))
        return add_files(archive, names)

    monkeypatch.setattr(backups, "add_files", add_while_people_work)

    assert backups.back_up(to=tmp_path / "backup.zip") == set()

    with ZipFile(tmp_path / "backup.zip") as archive:
        assert archive.read(f"files/{kept}") == b"kept.txt"
        command = [backups.client("pg_restore"), "--file=-"]
        rows = subprocess.check_output(command, input=archive.read("database.dump")).decode()
    assert kept in rows
    assert fleeting[1] not in rows


def test_a_backup_says_which_files_storage_has_lost(alice, tmp_path, capsys):
    alice.says("Read it", files=[("lost.txt", b"Gone")])
    file = Attachment.objects.get().stored.content
    file.storage.delete(file.name)

    call_command("backup", tmp_path / "backup.zip")

    assert file.name in capsys.readouterr().err


INTERRUPTED_RESTORE = """
import django, pathlib, sys
django.setup()
from assistant.operations import backups
setattr(backups, sys.argv[2], lambda *arguments: sys.exit("Interrupted"))
backups.restore(backup=pathlib.Path(sys.argv[1]))
"""


def test_an_interrupted_restore_leaves_no_approval_waiting(alice, model, tmp_path):
    model.will_call("send_mail", to="kim@example.org", body="Hello")
    alice.says("Mail Kim")
    backups.back_up(to=(backup := tmp_path / "backup.zip"))
    copy = Installation(tmp_path, program=[sys.executable, "-c", INTERRUPTED_RESTORE])

    for step in ("run_client", "migrate"):  # Before the rows are in, and after.
        assert "Interrupted" in copy.run(backup, step).stderr

    with running_servers(copy.home), psycopg.connect(copy.home.database_url) as database:
        database.autocommit = True
        assert Installation(tmp_path).run("prepare").returncode == 0
        assert database.execute("SELECT state FROM tools_call").fetchall() == [("withdrawn",)]


def test_an_ordinary_start_withdraws_nothing_after_a_finished_restore(alice, model):
    restore_mark.put()
    restore_mark.clear()
    model.will_call("send_mail", to="kim@example.org", body="Hello")
    alice.says("Mail Kim")

    call_command("prepare")

    assert Call.objects.get().state == "waiting"
