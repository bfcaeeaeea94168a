"""Django itself, and where its data lives."""

from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import django_stubs_ext

from assistant.embedded.home import Home
from assistant.site.environment import env, refusal

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Tool] run.

# The data folder. Unset, it is the user's own, such as ~/.local/share/toolcrib.
TOOLCRIB_HOME = Home.from_environment()

DEBUG = False
# Signs sessions. Unset, one is generated into the data folder.
SECRET_KEY = env.str("TOOLCRIB_SECRET_KEY", "") or TOOLCRIB_HOME.secret_key()

# A Postgres with pgvector to use instead of the embedded one.
DATABASE_URL = env.address("DATABASE_URL", "postgresql", "postgres") or TOOLCRIB_HOME.database_url
# The most connections to Postgres that one process holds.
TOOLCRIB_DATABASE_CONNECTIONS = env.int("TOOLCRIB_DATABASE_CONNECTIONS", 20)
_database = env.db_url_config(DATABASE_URL, engine="assistant.operations.postgres")
_database["OPTIONS"] = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,  # Or a server that vanished would be awaited for minutes.
    "server_side_binding": True,
    **_database.get("OPTIONS", {}),
    # Both times are short, so that the back end soon looks whether Postgres is there at all.
    "pool": {
        "min_size": 1,
        "max_size": TOOLCRIB_DATABASE_CONNECTIONS,
        "timeout": 0.5,
        "reconnect_timeout": 0.5,
    },
}
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# A Redis or Valkey to use instead of the embedded one.
REDIS_URL = env.address("REDIS_URL", "redis", "rediss", "unix") or TOOLCRIB_HOME.redis_url

INSTALLED_APPS = [
    "assistant",
    "assistant.operations",
    "selection",
    "tools",
    "assistant.site.admin.Config",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "simple_history",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "assistant.pages.policy.content_security_policy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "assistant.operations.outages.OutageMiddleware",
    "assistant.site.error_pages.explain_wrong_methods",
]
CSRF_FAILURE_VIEW = "assistant.site.error_pages.csrf_failure"
ROOT_URLCONF = "assistant.site.urls"
AUTH_USER_MODEL = "tools.User"

# A wheel carries the checkout's templates folder inside this package.
_site = Path(__file__).parent.parent
_templates = (
    _site / "templates" if (_site / "templates").is_dir() else _site.parents[1] / "templates"
)
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True  # Straight from the packages, with no collectstatic step.
# Where attachments are kept. On several machines, a folder that all of them mount.
MEDIA_ROOT = Path(env.str("TOOLCRIB_MEDIA_ROOT", "") or TOOLCRIB_HOME.path / "media")
FILE_UPLOAD_PERMISSIONS = 0o600  # The folder may be one that others can enter.

# For users who have no time zone of their own.
TIME_ZONE = env.str("TOOLCRIB_TIME_ZONE", "UTC")
try:
    ZoneInfo(TIME_ZONE)
except (KeyError, OSError, ValueError):
    raise refusal("TOOLCRIB_TIME_ZONE", "a name such as Europe/Paris") from None
USE_I18N = False
