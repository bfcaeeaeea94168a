"""A backup is one zip file: a dump of the database, the stored files and the generated keys."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from django.apps import apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.models import FileField
from django.utils import timezone
from psycopg import pq
from psycopg.conninfo import make_conninfo

from assistant.embedded.errors import SetupError
from assistant.embedded.home import write_private
from assistant.embedded.programs import SERVERS, installed
from assistant.embedded.servers import Postgres, answers, started
from assistant.operations import restore_mark
from assistant.operations.preparation import migrate

DUMP = "database.dump"
FILES = "files/"
KEYS = ("secret_key", "encryption_keys")


def back_up(*, to: Path) -> set[str]:
    """Write a zip file with the database, stored files and keys, even while Toolcrib serves.

    The file appears only once it is whole. Returns the names of the files that the database refers
    to but that are missing from storage.
    """
    home = settings.TOOLCRIB_HOME
    if to.exists():
        raise SetupError(f"{to} already exists. Choose another name.")
    if is_embedded() and not (home.path / "postgres").exists():
        raise SetupError(f"There is nothing to back up in {home.path}. Check TOOLCRIB_HOME.")
    with database(), tempfile.TemporaryDirectory(dir=to.parent) as folder:
        draft, dump = Path(folder, "backup.zip"), Path(folder, DUMP)
        draft.touch(mode=0o600)
        with ZipFile(draft, "w", strict_timestamps=False) as archive:
            add_files(archive, stored_files(PurePosixPath()))
            lost = dump_with_its_files(dump, archive)
            archive.write(dump, DUMP)
            for key in KEYS:
                if (home.path / key).exists():
                    archive.write(home.path / key, key)
        draft.rename(to)
    return lost


def dump_with_its_files(dump: Path, archive: ZipFile) -> set[str]:
    """Dump the database, and add to the archive every stored file that the dump refers to.

    A file is deleted after its row. So if one is missing, a newer snapshot either no longer names
    it, or shows that it is lost. Returns the lost ones.
    """
    missing_before: set[str] = set()
    while True:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            cursor.execute("SELECT pg_export_snapshot()")
            (snapshot,) = cursor.fetchone()
            missing = add_files(archive, files_named_by_rows())
            if missing <= missing_before:
                options = ("--format=custom", f"--exclude-table={restore_mark.TABLE}")
                run_client("pg_dump", *options, f"--snapshot={snapshot}", f"--file={dump}")
                return missing
        missing_before = missing


def files_named_by_rows() -> Iterator[str]:
    """Yield the name of every stored file that a database row refers to.

    It works on a database that has not been migrated yet.
    """
    with connection.cursor() as cursor:
        cursor.execute("SELECT table_name, column_name FROM information_schema.columns")
        columns = set(cursor.fetchall())
    for model in apps.get_models():
        for field in model._meta.local_fields:
            if isinstance(field, FileField) and (model._meta.db_table, field.column) in columns:
                yield from filter(
                    None, model._base_manager.order_by().values_list(field.name, flat=True)
                )


def add_files(archive: ZipFile, names: Iterable[str]) -> set[str]:
    """Copy the named files from storage into the archive, and return the names not found."""
    missing = set()
    for name in set(names) - {entry.removeprefix(FILES) for entry in archive.namelist()}:
        try:
            with (
                default_storage.open(name) as source,
                archive.open(FILES + name, "w", force_zip64=True) as entry,
            ):
                shutil.copyfileobj(source, entry)
        except FileNotFoundError:
            missing.add(name)
    return missing


def restore(*, backup: Path) -> None:
    """Restore a backup's keys, files and database into an empty installation, and migrate.

    The database goes last, in one transaction. An interrupted restore can be run again until then,
    and after that the next start finishes it.
    """
    with (
        open_backup(backup) as archive,
        database(),
        tempfile.TemporaryDirectory(dir=settings.TOOLCRIB_HOME.folder()) as folder,
    ):
        if set(connection.introspection.table_names()) - {restore_mark.TABLE}:
            raise SetupError(
                "This database is already in use, and nothing was changed. Restore into a new "
                "TOOLCRIB_HOME or an empty DATABASE_URL, before the first `toolcrib up`."
            )
        for name in archive.namelist():
            if name in KEYS:
                restore_key(name, archive.read(name).decode())
            elif name.startswith(FILES):
                restore_file(name.removeprefix(FILES), archive)
        restore_mark.put()
        options = ("--single-transaction", "--no-owner", "--no-privileges", "--no-comments")
        run_client("pg_restore", *options, archive.extract(DUMP, folder))
        migrate()  # The backup may be an earlier release's.
        restore_mark.clear()


def restore_file(name: str, archive: ZipFile) -> None:
    if default_storage.exists(name):
        if default_storage.size(name) >= archive.getinfo(FILES + name).file_size:
            return
        default_storage.delete(name)  # An interrupted restore left only its beginning.
    with archive.open(FILES + name) as source:
        default_storage.save(name, File(source))


def open_backup(backup: Path) -> ZipFile:
    """Open a backup's zip file after verifying its checksums, or raise SetupError."""
    # Damage to the index makes zipfile raise errors of many kinds, OSError among them.
    with backup.open("rb") as file, suppress(Exception), ZipFile(file) as archive:
        if DUMP in archive.namelist() and archive.testzip() is None:
            return ZipFile(backup)
    raise SetupError(f"{backup} is damaged, or was not made by `toolcrib backup`.")


def restore_key(name: str, key: str) -> None:
    file = settings.TOOLCRIB_HOME.path / name
    if file.exists() and file.read_text() != key:
        # Another database may still depend on it.
        file.rename(f"{file}.until-{timezone.now():%Y%m%d-%H%M%S-%f}")
    write_private(file, key)


def stored_files(folder: PurePosixPath) -> Iterator[str]:
    try:
        folders, files = default_storage.listdir("/".join(folder.parts))
    except FileNotFoundError:
        return
    yield from (str(folder / name) for name in files)
    for name in folders:
        yield from stored_files(folder / name)


def is_embedded() -> bool:
    return not os.environ.get("DATABASE_URL")


@contextmanager
def database() -> Iterator[None]:
    """Keep Postgres running during the block, by starting the embedded one if it is stopped."""
    home = settings.TOOLCRIB_HOME
    if not is_embedded() or answers(home.postgres_socket):
        yield
        return
    with home.claimed(), started(home, [Postgres(home)]):
        yield


def client(program: str) -> str:
    """Return the path of a Postgres client such as pg_dump, in the server's major version."""
    if not is_embedded() and (path := shutil.which(program)):
        with connection.cursor():
            major = connection.connection.info.server_version // 10000
        if f") {major}." in subprocess.check_output([path, "--version"], text=True):
            return path
    return str(installed(SERVERS) / program)


def run_client(program: str, *arguments: str) -> None:
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    address = {k: v for k, v in connection.get_connection_params().items() if k in known}
    env = os.environ.copy()
    if password := address.pop("password", None):
        env["PGPASSWORD"] = password  # Other users can read a command line.
    command = [client(program), "--no-password", f"--dbname={make_conninfo(**address)}"]
    done = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
    if done.returncode:
        raise SetupError(" ".join(done.stderr.split()))
