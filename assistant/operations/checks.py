"""Start-up checks that refuse settings which would fail later, and less clearly."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks

from assistant.providers.environment import naming_problem

SHORTEST_KEY = 50
SHORTEST_TOKEN = 16
ABOVE_ZERO = (
    "TOOLCRIB_DATABASE_CONNECTIONS",
    "TOOLCRIB_LEASE_SECONDS",
    "TOOLCRIB_MAX_ARGUMENT_CHARACTERS",
    "TOOLCRIB_MAX_MESSAGE_CHARACTERS",
    "TOOLCRIB_MAX_NESTING",
    "TOOLCRIB_MAX_RESULT_CHARACTERS",
    "TOOLCRIB_MAX_ROUNDS",
    "TOOLCRIB_OIDC_ACCESS_HOURS",
    "TOOLCRIB_SIGN_IN_LINK_HOURS",
    "TOOLCRIB_TOKEN_DAYS",
    "TOOLCRIB_TURNS_AT_ONCE",
    "TOOLCRIB_TURNS_PER_MINUTE",
)


def problems() -> Iterator[str]:
    """Yield an error message, with the fix, for each setting that has an unusable value."""
    generate = "`openssl rand -hex 32` prints one."
    if len(settings.SECRET_KEY) < SHORTEST_KEY:
        yield f"Set TOOLCRIB_SECRET_KEY to at least {SHORTEST_KEY} characters. {generate}"
    if 0 < len(settings.TOOLCRIB_METRICS_TOKEN) < SHORTEST_TOKEN:
        yield f"Set TOOLCRIB_METRICS_TOKEN to at least {SHORTEST_TOKEN} characters. {generate}"
    yield from filter(None, map(naming_problem, settings.TOOLCRIB_MODELS))
    for name in ABOVE_ZERO:
        if not getattr(settings, name):
            yield f"{name} is 0, which would allow nothing. Raise it, or unset it."


@checks.register()
def check_settings(**_: Any) -> list[checks.CheckMessage]:
    return [checks.Error(problem, id="operations.E001") for problem in problems()]
