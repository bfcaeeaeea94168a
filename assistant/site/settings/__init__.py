"""Settings of Django and its libraries. docs/settings.md describes the environment variables."""

import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import django_stubs_ext
from django.conf import global_settings

from assistant.embedded.errors import SetupError
from assistant.embedded.home import Home
from assistant.site.environment import env, refusal
from assistant.site.settings.options import *
from assistant.site.settings.options import TOOLCRIB_APPROVAL_WEBHOOK_URL
from assistant.site.settings.traces import *

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Tool] run.
# Read when numpy loads. Its pool of threads would spin after every small product.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# --- Django, and where its data lives ---

# The data folder. Unset, it is the user's own, such as ~/.local/share/toolcrib.
TOOLCRIB_HOME = Home.from_environment()
ENCRYPTION_KEY_FILE = TOOLCRIB_HOME.path / "encryption_keys"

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
    "oauth2_provider",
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

# --- Signing in, and API tokens ---

# How long a one-time sign-in link works.
TOOLCRIB_SIGN_IN_LINK_HOURS = env.float("TOOLCRIB_SIGN_IN_LINK_HOURS", 72)
# The longest life of an API token, and the life of one that add_user prints.
TOOLCRIB_TOKEN_DAYS = env.int("TOOLCRIB_TOKEN_DAYS", 365)
# How long a browser stays signed in.
SESSION_COOKIE_AGE = round(env.float("TOOLCRIB_SESSION_DAYS", 14) * 24 * 60 * 60)

# The issuer URL of an OpenID Connect provider. Empty means local accounts only.
TOOLCRIB_OIDC_ISSUER = env.address("TOOLCRIB_OIDC_ISSUER", "https", "http").rstrip("/")
_is_google = TOOLCRIB_OIDC_ISSUER == "https://accounts.google.com"
# The claim that lists a person's groups, or a path to it. Google sends only a Workspace's domain.
TOOLCRIB_OIDC_GROUPS_CLAIM = env.str("TOOLCRIB_OIDC_GROUPS_CLAIM", "hd" if _is_google else "groups")
# How long a person's sessions and tokens work after the provider last confirmed their account.
TOOLCRIB_OIDC_ACCESS_HOURS = env.float("TOOLCRIB_OIDC_ACCESS_HOURS", 24)
# The groups whose members the provider decides, comma-separated: NAME, or THEIRS=OURS.
TOOLCRIB_OIDC_GROUPS = env.list("TOOLCRIB_OIDC_GROUPS", default=[])
# Let in everyone whom the provider knows, and not only the members of those groups.
TOOLCRIB_OIDC_ADMIT_ALL = env.bool("TOOLCRIB_OIDC_ADMIT_ALL", False)
# Ask for a refresh token, and use it to confirm accounts in the background.
TOOLCRIB_OIDC_REFRESH = env.bool("TOOLCRIB_OIDC_REFRESH", True)
# The scopes to ask for. Some providers send groups only with a scope of that name.
TOOLCRIB_OIDC_SCOPES = env.list("TOOLCRIB_OIDC_SCOPES", default=["openid", "profile", "email"])
# This site's client at the provider.
TOOLCRIB_OIDC_CLIENT_ID = env.str("TOOLCRIB_OIDC_CLIENT_ID", "")
TOOLCRIB_OIDC_CLIENT_SECRET = env.str("TOOLCRIB_OIDC_CLIENT_SECRET", "")
_provider = {
    "provider_id": "sso",
    # What the sign-in button calls the provider.
    "name": env.str("TOOLCRIB_OIDC_NAME", "single sign-on"),
    "client_id": TOOLCRIB_OIDC_CLIENT_ID,
    "secret": TOOLCRIB_OIDC_CLIENT_SECRET,
    "settings": {"server_url": TOOLCRIB_OIDC_ISSUER, "oauth_pkce_enabled": True},
}
if TOOLCRIB_OIDC_ISSUER and not TOOLCRIB_OIDC_CLIENT_ID:
    raise SetupError("TOOLCRIB_OIDC_ISSUER is set, so set TOOLCRIB_OIDC_CLIENT_ID too.")
if TOOLCRIB_OIDC_ISSUER and not (TOOLCRIB_OIDC_GROUPS or TOOLCRIB_OIDC_ADMIT_ALL):
    _example = "your Workspace's domain, as example.com" if _is_google else "a group, as staff"
    raise SetupError(f"Say who may sign in: set TOOLCRIB_OIDC_GROUPS to {_example}=starter.")

SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider] if TOOLCRIB_OIDC_ISSUER else []}}
SOCIALACCOUNT_ADAPTER = "assistant.accounts.oidc.ProviderAdapter"

LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

ACCOUNT_ADAPTER = "assistant.accounts.adapter.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL

# allauth counts failed sign-ins here. In Postgres, all workers share them and Redis may be down.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "assistant_cacheentry",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

# --- The HTTP API ---

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "assistant.api.authentication.BearerAuthentication",
        "assistant.api.authentication.PageAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["assistant.api.formats.FastJSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["assistant.api.formats.StrictJSONParser"],
    "EXCEPTION_HANDLER": "assistant.api.refusals.explain",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Toolcrib",
    "DESCRIPTION": "Turns are streamed as server-sent AG-UI events.",
    "VERSION": version("toolcrib"),
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

# --- The public address ---

# The address that people open, such as https://chat.example.org. Unset, it is where `up` listens.
_public_url = env.address("TOOLCRIB_URL", "https", "http").rstrip("/")
TOOLCRIB_URL = _public_url or TOOLCRIB_HOME.url
_address = urlsplit(TOOLCRIB_URL)
if not _address.hostname or _address.path:
    raise refusal("TOOLCRIB_URL", "an address without a path, such as https://chat.example.org")

_loopback = ["127.0.0.1", "localhost", "[::1]"]
_host = f"[{_address.hostname}]" if ":" in _address.hostname else _address.hostname
# Other host names to answer to, comma-separated.
ALLOWED_HOSTS = [*_loopback, _host, *env.list("TOOLCRIB_ALLOWED_HOSTS", default=[])]
CSRF_TRUSTED_ORIGINS = [TOOLCRIB_URL]
# assistant.oauth keeps http redirects to loopback, and has a grace period with only hashes stored.
SILENCED_SYSTEM_CHECKS = ["oauth2_provider.W008", "oauth2_provider.E001"]

if _address.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _address.netloc
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|livez|metrics)$"]  # Probes don't come through the proxy.
    # How long browsers insist on https for this host. Nothing can take that back early.
    SECURE_HSTS_SECONDS = round(env.float("TOOLCRIB_HSTS_DAYS", 1) * 24 * 3600)
    # Subdomains and browsers' preload lists are for whoever owns the domain to decide.
    SILENCED_SYSTEM_CHECKS += ["security.W005", "security.W021"]

# --- OAuth for MCP clients ---

# The URL schemes of desktop apps that a sign-in may return to, comma-separated.
TOOLCRIB_OAUTH_APP_SCHEMES = env.list(
    "TOOLCRIB_OAUTH_APP_SCHEMES", default=["cursor", "vscode", "vscode-insiders"]
)
OAUTH2_PROVIDER: dict[str, Any] = {
    "OIDC_ISS_ENDPOINT": TOOLCRIB_URL,
    "OAUTH2_PROTECTED_RESOURCE_NAME": "Toolcrib",
    "OAUTH2_PROTECTED_RESOURCE_AUTHORIZATION_SERVERS": [TOOLCRIB_URL],
    "OAUTH2_VALIDATOR_CLASS": "assistant.oauth.grants.Validator",
    "OAUTH2_GRANT_TYPES_SUPPORTED": ["authorization_code", "refresh_token"],
    "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": [
        "none",
        "client_secret_basic",
        "client_secret_post",
    ],
    "SCOPES": {"tools": "Use your tools"},
    "ALLOWED_REDIRECT_URI_SCHEMES": ["https", "http", *TOOLCRIB_OAUTH_APP_SCHEMES],
    "ALLOW_LOCALHOST_LOOPBACK": True,  # On any port, as 127.0.0.1 is.
    "ACCESS_TOKEN_EXPIRE_SECONDS": 60 * 60,
    "REFRESH_TOKEN_EXPIRE_SECONDS": TOOLCRIB_TOKEN_DAYS * 24 * 60 * 60,
    "REFRESH_TOKEN_GRACE_PERIOD_SECONDS": 60,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "CLIENT_SECRET_HASHER": "client_secret",
    "DCR_ENABLED": True,
    "DCR_REGISTRATION_PERMISSION_CLASSES": ["oauth2_provider.dcr.AllowAllDCRPermission"],
    "CIMD_ENABLED": True,
    "CIMD_METADATA_FETCHER": "assistant.oauth.clients.DocumentFetcher",
    "CIMD_REGISTRATION_PERMISSION_CLASSES": ["assistant.oauth.clients.FetchPermission"],
    "CIMD_MAX_CONCURRENT_FETCHES": 4,
    "COMPLIANT_BCP_RFC9700_ACCESS_TOKEN_TRANSPORT": True,
    "COMPLIANT_BCP_RFC9700_AUTHZ_RESPONSE_ISS": True,
    "COMPLIANT_BCP_RFC9700_IMPLICIT_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PASSWORD_GRANT": True,
    "COMPLIANT_BCP_RFC9700_PKCE_METHOD": True,
    "COMPLIANT_BCP_RFC9700_TOKEN_STORAGE": True,
}
MIGRATION_MODULES = {"oauth2_provider": "assistant.oauth.migrations"}
ACCOUNT_RATE_LIMITS = {"register_client": "30/m/ip,300/h/ip,1000/h/key"}
PASSWORD_HASHERS = [*global_settings.PASSWORD_HASHERS, "assistant.oauth.hashers.ClientSecretHasher"]

# --- Background work ---

CELERY_BROKER_URL = REDIS_URL.replace("unix://", "redis+socket://").replace(
    "?db=", "?virtual_host="
)
if REDIS_URL.startswith("rediss:"):
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": "required"}
# Tasks wait on the network or on onnxruntime, so threads serve, and share one copy of the model.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 4
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True  # Unset, Celery warns of it.
# Without Redis, publishing fails at once, and beat repeats the work later. Workers wait for it.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, "socket_connect_timeout": 1}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_IMPORTS = ["assistant.conversations.learning", "assistant.profiles.tasks"]
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in {
        "assistant.tasks.reclaim_turns": 15,
        "assistant.tasks.expire": 600,
        "assistant.tasks.advance_routines": 2,
        "assistant.tasks.send_notices": 10,
        "assistant.conversations.learning.learn": 60,
        "assistant.profiles.tasks.write_due": 60,
        "selection.tasks.embed": 60,
        "tools.tasks.index_call_log": 30,
        "tools.tasks.sync_due": 60,
        **({"assistant.tasks.recheck_accounts": 10} if TOOLCRIB_OIDC_ISSUER else {}),
        **({"tools.tasks.notify_approvers": 5} if TOOLCRIB_APPROVAL_WEBHOOK_URL else {}),
    }.items()
}

# --- Metrics and logs ---

# A bearer token that may read /metrics. Unset, only a signed-in superuser may.
TOOLCRIB_METRICS_TOKEN = env.str("TOOLCRIB_METRICS_TOKEN", "")

# json or text. Unset, it is text on a terminal and json elsewhere.
_style = env.choice(
    "TOOLCRIB_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json"
)
# How much Toolcrib's own code logs: debug, info, warning or error.
_level = env.choice("TOOLCRIB_LOG_LEVEL", ("debug", "info", "warning", "error"), "info").upper()
# Adds each exception's own text to its traceback. That text can quote what people wrote.
_exception_text = env.bool("TOOLCRIB_LOG_EXCEPTION_TEXT", False)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "line": {
            "()": "assistant.logs.Formatter",
            "style_name": _style,
            "exception_text": _exception_text,
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    # Below a warning, libraries log addresses and payloads.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{package: {"level": _level} for package in ("assistant", "selection", "tools")},
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "apprise": {"level": "CRITICAL"},  # Its warnings quote addresses.
        "psycopg.pool": {"level": "ERROR"},  # An outage is logged where it is met.
    },
}
