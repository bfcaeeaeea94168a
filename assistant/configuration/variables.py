"""Secrets in a configuration file, which names an environment variable in place of each.

Credentials always go by a variable. A part of an address, a header, an option or a command's
argument does if it came from one, or looks like a secret.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from assistant.configuration.mistakes import Mistake, at
from assistant.models import ConnectedModel
from tools.credentials.auth import Auth
from tools.credentials.recognition import is_secret
from tools.models import Source
from tools.schemas.names import free_name
from tools.text import sha256_of

VARIABLE = re.compile(r"\$\{([^}]*)\}")
_SHORTEST_SECRET = 6  # Shorter values are settings, which would be found in any text.
_URL = re.compile(r"((?:\w+://[^/?]*)?)([^?]*)(\??)(.*)", re.DOTALL)  # The origin may be absent.
_PLACEHOLDER = re.compile(r"\{[\w.-]+\}")  # For an argument, or for a model's key.


class Part(NamedTuple):
    """One text within an address or a JSON value, or one argument of a command."""

    text: str
    label: str  # Where it is, such as "part 2".
    looks_secret: bool


# Copies a value, with each of its parts replaced by what the function returns for it.
Mapper = Callable[[Any, Callable[[Part], str]], Any]


def map_url(url: str, replace: Callable[[Part], str]) -> str:
    """Copy a URL, replacing each label of its host, segment of its path and value in its query."""
    _, origin, path, mark, query, *_ = _URL.split(url, maxsplit=1)
    scheme, slashes, host = origin.partition("://")
    labels = re.split(r"([.:@])", host) if host else []
    labels[::2] = [replace(_part(text, f"host {n}")) for n, text in enumerate(labels[::2], 1)]
    segments = [replace(_part(text, f"part {n}")) for n, text in enumerate(path.split("/"))]
    pairs = [
        f"{name}={replace(_part(text, name, name=name))}"
        if equals
        else replace(_part(name, f"query {n}"))
        for n, (name, equals, text) in enumerate((p.partition("=") for p in query.split("&")), 1)
    ]
    return f"{scheme}{slashes}{''.join(labels)}{'/'.join(segments)}{mark}{'&'.join(pairs)}"


def map_json(value: Any, replace: Callable[[Part], str], label: str = "", name: str = "") -> Any:
    """Copy a JSON value, passing each string in it through `replace`."""
    if isinstance(value, dict):
        return {key: map_json(v, replace, f"{label} {key}", key) for key, v in value.items()}
    if isinstance(value, list):
        return [map_json(v, replace, f"{label} {n + 1}", name) for n, v in enumerate(value)]
    return replace(_part(value, label.strip(), name=name)) if isinstance(value, str) else value


def _part(text: str, label: str, *, name: str = "") -> Part:
    rest = _PLACEHOLDER.sub("", text)
    return Part(text, label, bool(rest) and is_secret(name if rest == text else "", rest))


class Variables:
    """Tracks the environment variables and secrets of one export or apply."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.changes: list[str] = []  # Those that a diff of two exports can't show.
        self.exported: dict[str, str] = {}  # Each name that was given out, and its value.
        self.secrets: set[str] = set()

    def of(self, row: Source | ConnectedModel, label: str) -> "RowVariables":
        return RowVariables(self, row.variable_names, label)

    def redact(self, text: str) -> str:
        """Mask every known secret in a text, such as an error that quotes a source's address."""
        secrets = tuple(secret for secret in self.secrets if len(secret) >= _SHORTEST_SECRET)
        return Auth(secrets=secrets).redact(text)


class RowVariables(NamedTuple):
    """Converts between secrets and environment variables, for one source or model."""

    site: Variables
    names: dict[str, str]  # The row's `variable_names`, changed in place. The caller saves it.
    label: str  # What the secret is, such as "model fast key".

    def part(self, label: str) -> "RowVariables":
        return self._replace(label=f"{self.label} {label}".strip())

    def name_for(self, secret: str) -> str:
        """Choose the environment variable that stands for a secret in an export.

        It is the one that the secret was read from, or else a name made from the label.
        """
        name = self.names.get(sha256_of(secret)) or re.sub(r"[^A-Z0-9]+", "_", self.label.upper())
        if self.site.exported.get(name, secret) != secret:
            name = free_name(name, taken=self.site.exported, salt=self.label).upper()
        self.site.exported[name] = secret
        return name

    def read(self, name: str | None, *, stored: str) -> str:
        """Read a secret from the environment variable `name`, falling back to `stored` if it is
        unset.

        The name "" removes the secret. Pass `stored` only if its address has not changed.
        """
        self.site.secrets.add(stored)
        if name is None:
            return stored
        # Anything else may be the secret itself, written in place of its variable.
        shown = name if re.fullmatch(r"[A-Z][A-Z0-9_]*", name) else "This variable"
        value = name and os.environ.get(name, "").strip()
        self.site.secrets.add(value)
        if name and not value:
            if not stored:
                raise Mistake(f"{shown} is not set, and no secret is stored for this address.")
            self.site.notes.append(f"{shown} is not set, so the stored {self.label} is kept.")
            return stored
        if value != stored:
            self.site.changes.append(f"The {self.label} is {'set' if value else 'removed'}.")
        if name:
            self.names[sha256_of(value)] = name
        return value

    def read_each(self, names: dict[str, str], *, stored: Mapping[str, str]) -> dict[str, str]:
        """Read one secret for each key of `names`, from the variable that it names."""
        secrets = {}
        for key, name in names.items():
            with at(key):
                secrets[key] = self.part(key).read(name, stored=stored.get(key, ""))
        return {key: secret for key, secret in secrets.items() if secret}

    def hides(self, part: Part) -> bool:
        """Whether this part of a value is a secret, which an export must not show."""
        return part.looks_secret or sha256_of(part.text) in self.names

    def hide(self, value: Any, mapper: Mapper) -> Any:
        """Copy a value for export, with `${NAME}` in place of each secret."""

        def hidden(part: Part) -> str:
            if self.hides(part):
                return f"${{{self.part(part.label).name_for(part.text)}}}"
            return part.text

        return mapper(value, hidden)

    def fill(self, value: Any, mapper: Mapper, *, stored: Any) -> Any:
        """Copy a value, replacing each `${NAME}` with that environment variable's value.

        An unset variable keeps the secret at the same place in `stored`.
        """
        earlier = _texts_by_label(stored, mapper)

        def filled(part: Part) -> str:
            own, kept = self.part(part.label), earlier.get(part.label, "")
            if variable := VARIABLE.fullmatch(part.text):
                return own.read(variable[1], stored=kept)
            if self.hides(part) and part.text != kept:
                self.site.changes.append(f"The {own.label} is set.")
            return part.text

        return mapper(value, filled)

    def fill_url(self, url: str, *, stored: str) -> str:
        """Replace each `${NAME}` in a URL with that environment variable's value.

        An unset one keeps its stored secret only if the rest of the URL is unchanged.
        """
        earlier = _texts_by_label(stored, map_url)

        def compared(part: Part) -> str:
            """Return the text to compare with the stored URL's, for one part of the new URL.

            A `${NAME}` in the host gives its new value if set. Any other gives the stored secret.
            """
            if not (variable := VARIABLE.fullmatch(part.text)):
                return part.text
            given = os.environ.get(variable[1], "").strip() if part.label[:5] == "host " else ""
            return given or earlier.get(part.label, "")

        unchanged = map_url(url, compared)
        filled: str = self.fill(url, map_url, stored=stored if unchanged == stored else "")
        is_same_shape = (
            _texts_by_label(filled, map_url).keys() == _texts_by_label(url, map_url).keys()
        )
        if not is_same_shape or filled.count("#") != url.count("#"):
            raise Mistake(
                "A variable's value can't hold /, ? or #, or a dot in a host name. "
                "Use one for each part."
            )
        if VARIABLE.search(filled):
            raise Mistake(
                "A variable can only be a whole part of the path or host, as in /hooks/${KEY}/x."
            )
        return filled


def _texts_by_label(value: Any, mapper: Mapper) -> dict[str, str]:
    """Map the label of each part of a URL or JSON value to that part's text."""
    texts: dict[str, str] = {}
    mapper(value, lambda part: texts.setdefault(part.label, part.text))
    return texts
