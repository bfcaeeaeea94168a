"""Real Postgres and Redis for every test, in a temporary home."""

import os
import shutil
import tempfile

import django.conf
import psycopg
import pytest
from hypothesis import settings as hypothesis_settings

from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fault-turns", type=int, default=60, help="turns in the random fault run")


def pytest_configure(config):
    """Set Django up here, so that no test can reach the data or keys of whoever runs it."""
    if config.getoption("numprocesses"):
        return  # This process only hands out tests. Each worker makes a home of its own.
    if django.conf.settings.configured:
        raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE: the tests choose their own home.")
    prefixes = ("TOOLCRIB_", "ANTHROPIC_", "OPENAI_", "OTEL_", "DATABASE_URL", "REDIS_URL")
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        del os.environ[name]
    home = tempfile.mkdtemp(prefix="toolcrib-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home))
    os.environ["TOOLCRIB_HOME"] = home
    os.environ["TOOLCRIB_MODELS"] = (
        "openai-chat:scripted,anthropic:scripted,openai-responses:scripted"
    )
    os.environ["TOOLCRIB_PROFILE_MODEL"] = "off"  # Its requests would use up scripted replies.
    os.environ["TOOLCRIB_SELECTION_TIMEOUT_MS"] = "60000"  # A busy machine must not fall back.
    os.environ["TOOLCRIB_TURNS_PER_MINUTE"] = "1000000"
    os.environ["DJANGO_SETTINGS_MODULE"] = "assistant.site.settings"
    django.setup()
    from assistant.operations.preparation import add_key

    add_key()
    config.pluginmanager.import_plugin("tests.support.fixtures")


@pytest.fixture(scope="session")
def servers():
    home = Home.from_environment()
    with running_servers(home) as running:
        # Emptying the tables after each test is mostly waiting for the disk. Fault tests have
        # servers of their own, which do wait.
        with psycopg.connect(home.database_url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        yield running


@pytest.fixture(scope="session")
def django_db_modify_db_settings(servers):
    """pytest-django asks for this before it creates the test database."""
