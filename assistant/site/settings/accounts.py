"""Signing in, and API tokens."""

from assistant.embedded.errors import SetupError
from assistant.site.environment import env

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
# How long after a sign-in through the provider a person's sessions and tokens work.
TOOLCRIB_OIDC_ACCESS_HOURS = env.float("TOOLCRIB_OIDC_ACCESS_HOURS", 24)
# The groups whose members the provider decides, comma-separated: NAME, or THEIRS=OURS.
TOOLCRIB_OIDC_GROUPS = env.list("TOOLCRIB_OIDC_GROUPS", default=[])
# Let in everyone whom the provider knows, and not only the members of those groups.
TOOLCRIB_OIDC_ADMIT_ALL = env.bool("TOOLCRIB_OIDC_ADMIT_ALL", False)
_provider = {
    "provider_id": "sso",
    # What the sign-in button calls the provider.
    "name": env.str("TOOLCRIB_OIDC_NAME", "single sign-on"),
    # This site's client at the provider.
    "client_id": env.str("TOOLCRIB_OIDC_CLIENT_ID", ""),
    "secret": env.str("TOOLCRIB_OIDC_CLIENT_SECRET", ""),
    "settings": {
        "server_url": TOOLCRIB_OIDC_ISSUER,
        "oauth_pkce_enabled": True,
        # The scopes to ask for. Some providers send groups only with a scope of that name.
        "scope": env.list("TOOLCRIB_OIDC_SCOPES", default=["openid", "profile", "email"]),
    },
}
if TOOLCRIB_OIDC_ISSUER and not _provider["client_id"]:
    raise SetupError("TOOLCRIB_OIDC_ISSUER is set, so set TOOLCRIB_OIDC_CLIENT_ID too.")
if TOOLCRIB_OIDC_ISSUER and not (TOOLCRIB_OIDC_GROUPS or TOOLCRIB_OIDC_ADMIT_ALL):
    _example = "your Workspace's domain, as example.com" if _is_google else "a group, as staff"
    raise SetupError(f"Say who may sign in: set TOOLCRIB_OIDC_GROUPS to {_example}=starter.")

SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider] if TOOLCRIB_OIDC_ISSUER else []}}
SOCIALACCOUNT_ADAPTER = "assistant.accounts.oidc.ProviderAdapter"
# A link and not a form, since the pages' content security policy keeps forms on this site.
SOCIALACCOUNT_LOGIN_ON_GET = True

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
