"""Log lines that carry their turn's id, and neither secrets nor what people wrote."""

import json
import logging
import os
import re
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from django.core.exceptions import ImproperlyConfigured

turn_id: ContextVar[str | None] = ContextVar("turn_id", default=None)

SECRET_VARIABLE = re.compile(r"(KEYS?|TOKEN|SECRET|PASSWORD)$")
URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):[^\s/]+@")
SHORTEST_SECRET = 8  # Masking a placeholder key such as "x" would garble every line.
ABOUT_CODE = (AttributeError, ImportError, ModuleNotFoundError, NameError, ImproperlyConfigured)


def causes(error: BaseException | None) -> list[BaseException]:
    """List an exception and the chain of exceptions that led to it, outermost first."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def summary(error: BaseException) -> str:
    """Describe an exception for the log: its type, with its message only if that is safe.

    Most messages could quote what users wrote.
    """
    name = type(error).__qualname__
    return f"{name}: {error}" if type(error) in ABOUT_CODE else name


class Formatter(logging.Formatter):
    def __init__(self, *, style_name: str, exception_text: bool) -> None:
        super().__init__()
        self.as_json = style_name == "json"
        self.exception_text = exception_text
        self.secrets = [
            value
            for name, value in os.environ.items()
            if SECRET_VARIABLE.search(name) and len(value) >= SHORTEST_SECRET
        ]

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "turn": turn_id.get(),
            "message": self._masked(self._message(record, error)),
            "traceback": error and self._masked(self._traceback(error)),
        }
        present = {name: value for name, value in fields.items() if value}
        if self.as_json:
            return json.dumps(present)
        return " ".join(map(str, present.values()))

    def _message(self, record: logging.LogRecord, error: BaseException | None) -> str:
        message = record.getMessage()
        request = getattr(record, "request", None)
        if request is not None and (match := getattr(request, "resolver_match", None)):
            # The pattern in place of the address, which may be a sign-in link.
            message = message.replace(request.path, f"/{match.route}")
        if error and not self.exception_text:
            message = message.replace(repr(error), type(error).__name__)
        return message

    def _traceback(self, error: BaseException) -> str:
        if self.exception_text:
            return "\n" + "".join(traceback.format_exception(error)).rstrip()
        return "".join(
            f"\n{''.join(traceback.format_tb(cause.__traceback__))}{summary(cause)}"
            for cause in reversed(causes(error))
        )

    def _masked(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return URL_PASSWORD.sub(r"\1:***@", text)
