"""Finds where the top-level fields of streamed JSON end, reading each character once."""

import json
import re
from enum import Enum, auto
from typing import NamedTuple

_PIECES = re.compile(r'["\\{}\[\],:]|\s+|[^"\\{}\[\],:\s]+')


class Field(NamedTuple):
    name: str
    end: int  # How many characters it took to be sure that its value was closed.


class Place(Enum):
    START = auto()
    KEY = auto()
    VALUE = auto()
    AFTER_VALUE = auto()
    END = auto()
    LOST = auto()  # It can no longer become one JSON object.


class Scanner:
    """Tracks which top-level values of a streamed JSON object are complete. It validates none."""

    def __init__(self) -> None:
        self.fields: list[Field] = []
        self.place = Place.START
        self.length = 0
        self._key: list[str] = []
        self._word = ""  # The start of a top-level number or literal.
        self._nesting = 0
        self._in_string = self._escaped = False

    def feed(self, fragment: str) -> None:
        for piece in _PIECES.findall(fragment):
            self.length += len(piece)
            if self._in_string:
                self._in_a_string(piece)
            elif self.place is Place.VALUE:
                self._in_a_value(piece)
            elif not piece.isspace():
                self._between_values(piece)

    def _in_a_string(self, piece: str) -> None:
        self._in_string = self._escaped or piece != '"'
        self._escaped = piece == "\\" and not self._escaped
        if self.place is Place.KEY:
            self._key.append(piece)
        elif not self._in_string and not self._nesting:
            self._close_value()

    def _in_a_value(self, piece: str) -> None:
        if self._word and (piece in ",}" or piece.isspace()):
            # Only what follows a number closes it: 1 may become 150.
            self._close_value()
            if not piece.isspace():
                self._between_values(piece)
        elif piece == '"':
            self._in_string = True
        elif piece in ("{", "["):
            self._nesting += 1
        elif self._nesting:
            self._nesting -= piece in ("}", "]")
            if not self._nesting:
                self._close_value()
        elif not piece.isspace():
            self._word = (self._word + piece)[:6]
            if self._word in ("true", "false", "null"):
                self._close_value()

    def _between_values(self, piece: str) -> None:
        match self.place, piece:
            case (Place.START, "{") | (Place.AFTER_VALUE, ","):
                self.place = Place.KEY
            case Place.KEY, '"':
                self._in_string, self._key = True, [piece]
            case Place.KEY, ":":
                self.place = Place.VALUE
            case Place.KEY | Place.AFTER_VALUE, "}":
                self.place = Place.END
            case _:
                self.place = Place.LOST

    def _close_value(self) -> None:
        try:
            self.fields.append(Field(json.loads("".join(self._key)), self.length))
        except ValueError:
            self.place = Place.LOST
        else:
            self.place, self._key, self._word = Place.AFTER_VALUE, [], ""
