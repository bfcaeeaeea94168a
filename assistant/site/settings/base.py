"""Django itself, and where its data lives."""

from pathlib import Path
from typing import Any

import django_stubs_ext
import environ

from assistant.local.home import Home

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Tool] run.

env = environ.Env()
TOOLCRIB_HOME = Home.from_environment()

DEBUG = False
SECRET_KEY = env.str("TOOLCRIB_SECRET_KEY", "") or TOOLCRIB_HOME.secret_key()
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]

_database = env.db_url_config(env.str("DATABASE_URL", "") or TOOLCRIB_HOME.database_url)
_database.setdefault("OPTIONS", {})["pool"] = {"min_size": 1, "max_size": 20, "timeout": 5}
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = env.str("REDIS_URL", "") or TOOLCRIB_HOME.redis_url
CELERY_BROKER_URL = REDIS_URL.replace("unix://", "redis+socket://")

INSTALLED_APPS = [
    "assistant",
    "selection",
    "tools",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_json_widget",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "simple_history",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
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
MEDIA_ROOT = TOOLCRIB_HOME.path / "media"

# For users who have no time zone of their own.
TIME_ZONE = env.str("TOOLCRIB_TIME_ZONE", "UTC")
USE_I18N = False
