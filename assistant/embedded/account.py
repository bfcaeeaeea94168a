"""The Unix accounts for the embedded servers when Toolcrib runs as root, as Postgres can't."""

import grp
import os
import pwd
from functools import cache
from pathlib import Path
from typing import NamedTuple

from assistant.embedded.errors import SetupError

# Just below `nobody`. Distributions hand none of these out, and containers can still map them.
SPARE_IDS = range(65533, 65519, -1)


class Account(NamedTuple):
    uid: int
    gid: int


@cache
def server_account() -> Account | None:
    """The unused Unix id to run Postgres and Redis as, or None unless Toolcrib runs as root.

    Any process with the servers' id can open their sockets and files, so it must not be `nobody`,
    which many programs share.
    """
    if os.geteuid() != 0:
        return None
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    for number in SPARE_IDS:
        if number not in taken:
            return Account(number, number)
    raise SetupError("No user id is free for the embedded servers. Run as an ordinary user.")


def setup_account() -> Account | None:
    """The Unix account to run `initdb` as: `nobody` if Toolcrib runs as root, or else None.

    `initdb` refuses root, and any user id that has no name.
    """
    if os.geteuid() != 0:
        return None
    nobody = pwd.getpwnam("nobody")
    return Account(nobody.pw_uid, nobody.pw_gid)


def make_folder(path: Path, account: Account | None) -> None:
    """Create a folder that only `account` can enter."""
    path.mkdir(mode=0o700, exist_ok=True)
    if account:
        os.chown(path, *account, follow_symlinks=False)


def hand_over(folder: Path, account: Account | None) -> None:
    """Make `account` the owner of a folder and of all that it holds."""
    if account and folder.stat().st_uid != account.uid:
        for entry in folder.rglob("*"):
            os.chown(entry, *account, follow_symlinks=False)
        os.chown(folder, *account)  # Last, so that an interrupted handover is repeated.
