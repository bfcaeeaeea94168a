"""Refusals. The round trip is in tests/local/test_up.py."""

from zipfile import ZipFile

import pytest
from django.core.management import call_command

from assistant.local.errors import SetupError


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
