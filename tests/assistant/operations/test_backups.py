"""Refusals. The round trip is in tests/assistant/embedded/test_up.py."""

from zipfile import ZipFile

import pytest
from django.core.management import call_command

from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.operations.backups import restore_key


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
    ],
    ids=["cut off", "corrupt", "another zip"],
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
