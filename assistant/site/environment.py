"""Reads settings from the environment, and refuses a bad value by name."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

TRUE = ("true", "yes", "on", "1")
FALSE = ("false", "no", "off", "0")


def refusal(name: str, wanted: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"{name} is {os.environ[name]!r}. Set it to {wanted}, or unset it.")


class Environment(environ.Env):  # type: ignore[misc]
    """Reads typed environment variables, and refuses malformed ones.

    django-environ alone reads "ture" as false and "1e3" as 13.
    """

    def get_value(self, var: str, cast: Any = None, default: Any = None, **options: Any) -> Any:
        text = os.environ.get(var, "").strip()
        if not text:
            return default
        if cast is bool:
            return self.choice(var, (*TRUE, *FALSE), "") in TRUE
        if cast not in (int, float):
            return self.parse_value(text, cast)
        try:
            if 0 <= (number := cast(text)) < float("inf"):
                return number
        except ValueError:
            pass
        raise refusal(var, f"a {'whole ' if cast is int else ''}number, 0 or more")

    def choice(self, var: str, choices: Sequence[str], default: str) -> str:
        value: str = self.str(var, default).lower()
        if value not in choices:
            raise refusal(var, f"one of {', '.join(choices)}")
        return value

    def address(self, var: str, *schemes: str) -> str:
        """Read a URL from an environment variable, or "" if unset. It must have one of `schemes`.

        Errors never quote the URL, which may hold a password.
        """
        url: str = self.str(var, "")
        with suppress(ValueError):
            parts = urlsplit(url)
            if not url or (parts.scheme in schemes and "://" in url and parts.port != 0):
                return url
        raise ImproperlyConfigured(
            f"{var} must look like {schemes[0]}://HOST:PORT, with any special characters "
            "in a password percent-encoded."
        )


env = Environment()
