"""Programs from conda-forge, installed once into the cache folder."""

import hashlib
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import platformdirs

from assistant.embedded.account import server_account
from assistant.embedded.errors import SetupError

POSTGRES_MAJOR = "17"


class Bundle(NamedTuple):
    """A set of conda-forge packages that are installed together."""

    name: str
    title: str
    specs: tuple[str, ...]
    instead: str  # What to do if it cannot be installed.

    @property
    def lock(self) -> Path:
        """The path of the lock file that pins this bundle's packages for this platform.

        If there is no such file, `specs` are solved afresh.
        """
        system = f"{sys.platform}-{platform.machine()}"
        return Path(__file__).parent / "locks" / f"{self.name}-{system}.txt"

    @property
    def prefix(self) -> Path:
        wanted = self.lock.read_text() if self.lock.exists() else " ".join(self.specs)
        return cache_folder() / f"{self.name}-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"


SERVERS = Bundle(
    name="servers",
    title="Postgres, pgvector and Valkey (Redis)",
    specs=(f"postgresql {POSTGRES_MAJOR}.*", "pgvector", "valkey-server"),
    instead="set DATABASE_URL and REDIS_URL to servers of your own",
)
OPENMP = Bundle(
    name="openmp",
    title="OpenMP, which llama.cpp needs,",
    specs=("libgomp", "_openmp_mutex * *_gnu"),
    instead="install your system's libgomp",
)
BUNDLES = {bundle.name: bundle for bundle in (SERVERS, OPENMP)}


def cache_folder() -> Path:
    # The servers' account cannot enter root's own cache folder.
    where = platformdirs.site_cache_path if server_account() else platformdirs.user_cache_path
    return where("toolcrib") / "programs"


def installed(bundle: Bundle) -> Path:
    """Install the bundle if it is missing, and return its `bin` folder."""
    if not (bundle.prefix / "complete").exists():
        print(f"Installing {bundle.title} into {bundle.prefix}", file=sys.stderr, flush=True)
        # In a process of its own, so that a supervisor does not keep the installer's memory.
        command = [sys.executable, "-P", "-m", "assistant.embedded.installer", bundle.name]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, umask=0o022)
        if not (bundle.prefix / "complete").exists():
            cause = done.stdout.strip() or f"exit status {done.returncode}"
            raise SetupError(
                f"Could not install {bundle.title} from conda-forge ({cause}). "
                f"Check the network and try again, or {bundle.instead}."
            )
    return bundle.prefix / "bin"
