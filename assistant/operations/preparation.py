"""What happens before anything is served."""

from django.core.management import call_command
from django.db import NotSupportedError, ProgrammingError, connection
from django.db.migrations.executor import MigrationExecutor

from assistant.accounts.first_run import set_up
from assistant.embedded.errors import SetupError
from assistant.operations import restore_mark
from assistant.operations.keys import prepare_keys
from assistant.providers.environment import environment_models
from tools.db import advisory_lock

ONE_AT_A_TIME = 0x70726570


def prepare() -> str:
    """Bring the database up to date, and return what the operator should be told."""
    with advisory_lock(ONE_AT_A_TIME):  # Several machines may start at once.
        migrate()
        restore_mark.clear()  # If a restore was interrupted.
        prepare_keys()
        return "\n".join([*unusable_models(), set_up()]).strip()


def unusable_models() -> list[str]:
    """A line for each hosted model that can't be used. The site still starts without them."""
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
