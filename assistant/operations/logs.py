"""Log lines that carry the turn they belong to."""

from contextvars import ContextVar

turn_id: ContextVar[str | None] = ContextVar("turn_id", default=None)
