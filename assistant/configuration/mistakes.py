"""A mistake in a configuration file, and the place in the file that it belongs to."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DataError

from tools.errors import SourceError

Place = tuple[str | int, ...]  # The keys and positions that lead to a value.


class Mistake(Exception):
    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place: Place = place


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Turn errors raised in the block into Mistakes located at this path of keys in the file.

    Nested blocks add to the path.
    """
    try:
        yield
    except Mistake as mistake:
        raise Mistake(str(mistake), *place, *mistake.place) from None
    except ValidationError as error:
        field, messages = next(iter(getattr(error, "message_dict", {}).items()), ("", []))
        inner = () if field in ("", NON_FIELD_ERRORS) else (field,)
        raise Mistake((messages or error.messages)[0], *place, *inner) from None
    except SourceError as error:
        raise Mistake(str(error), *place) from None
    except DataError:
        raise Mistake("A value here is too long, or holds a NUL character.", *place) from None


def suggestion(name: str, known: Collection[str]) -> str:
    """Return the hint " Did you mean X?" for the closest known name, or "" if none is close."""
    return "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, n=1))
