"""A backup is one zip file: a dump of the database, the stored files and the generated keys."""

import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection
from django.utils import timezone
from psycopg import pq
from psycopg.conninfo import make_conninfo

from assistant.embedded.errors import SetupError
from assistant.embedded.home import write_private
from assistant.embedded.programs import SERVERS, installed
from assistant.embedded.servers import Postgres, answers, started
from assistant.models import SignInLink
from tools.calls import dispatch
from tools.models import Call

DUMP = "database.dump"
FILES = "files/"
KEYS = ("secret_key", "encryption_keys")


def back_up(*, to: Path) -> None:
    """Safe while Toolcrib serves. The file appears only once it is whole."""
    home = settings.TOOLCRIB_HOME
    if to.exists():
        raise SetupError(f"{to} already exists. Choose another name.")
    if is_embedded() and not (home.path / "postgres").exists():
        raise SetupError(f"There is nothing to back up in {home.path}. Check TOOLCRIB_HOME.")
    with database(), tempfile.TemporaryDirectory(dir=to.parent) as folder:
        draft, dump = Path(folder, "backup.zip"), Path(folder, DUMP)
        draft.touch(mode=0o600)
        # The dump comes first: a file is stored before the row that names it.
        run_client("pg_dump", "--format=custom", f"--file={dump}")
        with ZipFile(draft, "w", strict_timestamps=False) as archive:
            archive.write(dump, DUMP)
            for name in stored_files(PurePosixPath()):
                with suppress(FileNotFoundError), default_storage.open(name) as source:
                    add(archive, FILES + name, source)  # Unless its user has just deleted it.
            for key in KEYS:
                if (home.path / key).exists():
                    archive.write(home.path / key, key)
        draft.rename(to)


def restore(*, backup: Path) -> None:
    """Fill an empty installation. The database goes last, in one transaction, so retry freely."""
    with (
        opened(backup) as archive,
        database(),
        tempfile.TemporaryDirectory(dir=settings.TOOLCRIB_HOME.folder()) as folder,
    ):
        if connection.introspection.table_names():
            raise SetupError(
                "This database is already in use, and nothing was changed. Restore into a new "
                "TOOLCRIB_HOME or an empty DATABASE_URL, before the first `toolcrib up`."
            )
        for name in archive.namelist():
            if name in KEYS:
                restore_key(name, archive.read(name).decode())
            elif name.startswith(FILES):
                restore_file(name.removeprefix(FILES), archive)
        options = ("--single-transaction", "--no-owner", "--no-privileges", "--no-comments")
        run_client("pg_restore", *options, archive.extract(DUMP, folder))
        void_what_may_have_been_used()


def void_what_may_have_been_used() -> None:
    """An approval and a link work once, and a backup doesn't know what happened after it."""
    why = "At least not when a backup, now restored, was made. Check whether it has run since."
    dispatch.withdraw(Call.objects.all(), why=why)
    SignInLink.objects.all().delete()


def restore_file(name: str, archive: ZipFile) -> None:
    if default_storage.exists(name):
        if default_storage.size(name) >= archive.getinfo(FILES + name).file_size:
            return
        default_storage.delete(name)  # An interrupted restore left only its beginning.
    with archive.open(FILES + name) as source:
        default_storage.save(name, File(source))


def add(archive: ZipFile, name: str, source: IO[bytes]) -> None:
    with archive.open(name, "w", force_zip64=True) as entry:
        shutil.copyfileobj(source, entry)


def opened(backup: Path) -> ZipFile:
    with suppress(BadZipFile, zlib.error):
        with ZipFile(backup) as archive:
            whole = DUMP in archive.namelist() and archive.testzip() is None
        if whole:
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
    """Run the embedded Postgres for the duration, unless `up` already does."""
    home = settings.TOOLCRIB_HOME
    if not is_embedded() or answers(home.postgres_socket):
        yield
        return
    with home.claimed(), started(home, [Postgres(home)]):
        yield


def client(program: str) -> str:
    """One of Postgres's tools: the system's if it matches the server, or else the embedded one."""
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
