"""Signing in, and API tokens."""

import environ

env = environ.Env()

# The address that people open, used in sign-in links.
TOOLCRIB_URL = env.str("TOOLCRIB_URL", "http://127.0.0.1:8000").rstrip("/")
# How long a one-time sign-in link works.
TOOLCRIB_SIGN_IN_LINK_HOURS = env.float("TOOLCRIB_SIGN_IN_LINK_HOURS", 72)
# The longest life of an API token, and the life of one that add_user prints.
TOOLCRIB_TOKEN_DAYS = env.int("TOOLCRIB_TOKEN_DAYS", 365)

LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

ACCOUNT_ADAPTER = "assistant.accounts.adapter.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL

# allauth counts failed sign-ins here. In Postgres, all workers share them and Redis may be down.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "assistant_cacheentry",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
