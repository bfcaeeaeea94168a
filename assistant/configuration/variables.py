"""The environment variables that secrets come from. A secret's value is never shown."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from assistant.configuration.mistakes import Mistake, at
from assistant.models import SecretVariable
from tools.credentials.auth import Auth
from tools.schemas.names import free_name

_SHORTEST_SECRET = 6  # Shorter values are settings, which would be found in any text.


class Slot(NamedTuple):
    """Where a secret is kept."""

    label: str  # Such as "model fast key".
    address: str  # Where it is sent. A variable is remembered for this address only.

    def part(self, name: str) -> "Slot":
        return Slot(f"{self.label} {name}", self.address)

    def __str__(self) -> str:
        return f"{self.label} for {self.address}"


class Variables:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.changes: list[str] = []
        self.exported: set[str] = set()
        self._names = dict(SecretVariable.objects.values_list("slot", "name"))
        self._newly_named: dict[str, str] = {}
        self._forgotten: set[str] = set()
        self._secrets: set[str] = set()

    def knows(self, slot: Slot) -> bool:
        return str(slot) in self._names

    def name_for(self, slot: Slot) -> str:
        """The variable that the secret was last applied from, or else one that no other has."""
        if str(slot) not in self._names:
            wish = re.sub(r"[^A-Z0-9]+", "_", slot.label.upper())
            name = free_name(wish, taken=set(self._names.values()), salt=slot.label)
            self._names[str(slot)] = name.upper()
        self.exported.add(self._names[str(slot)])
        return self._names[str(slot)]

    def read(self, name: str | None, slot: Slot, *, stored: str) -> str:
        """The secret as it will be. `stored` must be empty unless it is for the slot's address.

        No name keeps the stored secret, as does a variable that is not set. "" removes it.
        """
        self._secrets.add(stored)
        if name is None:
            return stored
        # Anything else may be the secret itself, written in place of its variable.
        shown = name if re.fullmatch(r"[A-Z][A-Z0-9_]*", name) else "This variable"
        value = name and os.environ.get(name, "").strip()
        self._secrets.add(value)
        if name and not value:
            if not stored:
                raise Mistake(f"{shown} is not set, and no secret is stored for this address.")
            self.notes.append(f"{shown} is not set, so the stored {slot.label} is kept.")
            return stored
        if value != stored:
            self.changes.append(f"The {slot.label} is {'set' if value else 'removed'}.")
        if name and name != self._names.get(str(slot)):
            self._newly_named[str(slot)] = name
        return value

    def written_out(self, slot: Slot, *, is_new_secret: bool = False) -> None:
        """The file has the value itself. One that looks secret is hidden, so no diff shows it."""
        if self.knows(slot):
            self._forgotten.add(str(slot))
        if is_new_secret:
            self.changes.append(f"The {slot.label} is set.")

    def read_each(
        self, names: dict[str, str], slot: Slot, *, stored: Mapping[str, str]
    ) -> dict[str, str]:
        """Several named secrets, such as headers. A stored one that is not named is dropped."""
        secrets = {}
        for key, name in names.items():
            with at(key):
                secrets[key] = self.read(name, slot.part(key), stored=stored.get(key, ""))
        return {key: secret for key, secret in secrets.items() if secret}

    def redact(self, text: str) -> str:
        """For what a source says, which can quote its address or its command's arguments."""
        secrets = tuple(secret for secret in self._secrets if len(secret) >= _SHORTEST_SECRET)
        return Auth(secrets=secrets).redact(text)

    def remember(self) -> None:
        """Store the variables' names, so that an export uses them too."""
        SecretVariable.objects.filter(slot__in=self._forgotten).delete()
        for slot, name in self._newly_named.items():
            SecretVariable.objects.update_or_create(slot=slot, defaults={"name": name})
