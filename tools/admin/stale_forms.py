"""Refuses to save a form whose row has changed since the page was opened.

A form sends all its fields, so it would otherwise undo the change: reactivate a user, say.
"""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.crypto import salted_hmac


class StaleCheck(forms.BaseModelForm[Any]):
    """Mix it into a model form. The page sends `version_shown` back as `version_name`."""

    @property
    def version_name(self) -> str:
        return self.add_prefix("_version")

    @property
    def version_shown(self) -> str:
        return self.data.get(self.version_name) or self._stored_version()

    def clean(self) -> dict[str, Any] | None:
        is_stale = not self.instance._state.adding and self.version_shown != self._stored_version()
        # The second of two clicks on Save is stale too, but it changes nothing.
        if is_stale and self.has_changed():
            raise ValidationError(
                "This was changed after you opened the page, so nothing was saved. "
                "Open it again, and repeat your edit."
            )
        return super().clean()

    def _stored_version(self) -> str:
        values = {name: _comparable(value) for name, value in self.initial.items()}
        return salted_hmac(__name__, ascii(values), algorithm="sha256").hexdigest()


def _comparable(value: Any) -> Any:
    """The value, with related rows as sorted ids, since they come in no fixed order."""
    if isinstance(value, list) and all(isinstance(row, Model) for row in value):
        return sorted(row.pk for row in value)
    return value
