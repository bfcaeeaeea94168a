"""What each start does before serving: migrate, and create the first key and the first admin."""

import logging
import secrets

from django.conf import settings
from django.core.management import call_command
from django.db import NotSupportedError, ProgrammingError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from assistant.accounts.links import invite
from assistant.accounts.users import add_user
from assistant.embedded.errors import SetupError
from assistant.embedded.home import write_private
from assistant.operations import restore_mark
from assistant.providers.environment import environment_models
from tools.credentials import vault
from tools.db import advisory_lock
from tools.encryption import UnusableSecret, check_keys
from tools.importing.python_tools import register_python_tools
from tools.models import User

logger = logging.getLogger(__name__)

ONE_AT_A_TIME = 0x70726570
FIRST_ADMIN = "admin"
STARTER_GROUP = "starter"


def prepare() -> str:
    """Migrate the database, create what a new site needs, and return text for the operator."""
    with advisory_lock(ONE_AT_A_TIME):  # Several machines may start at once.
        migrate()
        restore_mark.clear()  # If a restore was interrupted.
        prepare_keys()
        return "\n".join([*unusable_models(), set_up()]).strip()


def unusable_models() -> list[str]:
    """A warning line for each hosted model in TOOLCRIB_MODELS that is set up wrongly."""
    hosted = [model for model in environment_models() if not model.is_local]
    return [f"{model.name}: {model.problem}" for model in hosted if model.problem]


def migrate() -> None:
    executor = MigrationExecutor(connection)
    # Even with nothing to apply, `migrate` takes a noticeable part of a warm start.
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        require_pgvector()
        print("Migrating the database", flush=True)
        call_command("migrate", interactive=False, verbosity=0)


def require_pgvector() -> None:
    try:
        with connection.cursor() as cursor:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except (NotSupportedError, ProgrammingError) as error:
        cause = str(error).partition("\n")[0]
        raise SetupError(
            f"Postgres lacks pgvector ({cause}). Install it on the server, and have a superuser "
            "run `CREATE EXTENSION vector` in this database."
        ) from error


def prepare_keys() -> None:
    """Create a new site's encryption key, or log an error if an existing site's key is missing."""
    from_file = not settings.TOOLCRIB_ENCRYPTION_KEYS
    if from_file and not settings.ENCRYPTION_KEY_FILE.exists() and not vault.has_had_a_key():
        add_key()
        vault.encrypt_all()  # What an upgrade without a key had to leave in clear.
    try:
        check_keys()
    except UnusableSecret as error:
        logger.error("%s", error)


def add_key() -> None:
    """Generate an encryption key for stored credentials, and put it first in the key file."""
    file = settings.ENCRYPTION_KEY_FILE
    settings.TOOLCRIB_HOME.folder()
    with FileLock(f"{file}.lock"):
        older = file.read_text() if file.exists() else ""
        write_private(file, f"{secrets.token_hex(32)}\n{older}")


def set_up() -> str:
    """Register the Python tools, and create the first admin if there are no users.

    Returns that admin's sign-in link for printing, or "" once any superuser has signed in.
    """
    register_python_tools()
    if not User.objects.exists():
        add_user(name=FIRST_ADMIN, groups=[STARTER_GROUP], admin=True)
    admins = User.objects.filter(is_superuser=True, is_active=True)
    if admins.exclude(last_login=None).exists():
        return ""  # What is printed ends up in logs, which more people read.
    admin = admins.filter(username=FIRST_ADMIN).first()
    return invite(user=admin) if admin else ""
