"""The public address, background work, logs and metrics."""

import sys
from urllib.parse import urlsplit

from assistant.site.environment import env, refusal
from assistant.site.settings.base import REDIS_URL, TOOLCRIB_HOME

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

if _address.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _address.netloc
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|livez|metrics)$"]  # Probes don't come through the proxy.
    # How long browsers insist on https for this host. Nothing can take that back early.
    SECURE_HSTS_SECONDS = round(env.float("TOOLCRIB_HSTS_DAYS", 1) * 24 * 3600)
    # Subdomains and browsers' preload lists are for whoever owns the domain to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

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
        "psycopg.pool": {"level": "ERROR"},  # An outage is logged where it is met.
    },
}
