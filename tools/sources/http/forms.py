"""The admin form for a source whose tools come from a document."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from tools.credentials.recognition import is_secret
from tools.credentials.shared import validate_pair
from tools.sources.forms import SettingsForm
from tools.sources.http.request import RESERVED_HEADERS


class HeadersField(forms.CharField):
    """A textarea with one `Name: value` header on each line, cleaned to a dictionary."""

    widget = forms.Textarea({"rows": 2, "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return "\n".join(f"{name}: {text}" for name, text in value.items())
        return value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((self.prepare_value(initial) or "").splitlines() != (data or "").splitlines())

    def clean(self, value: Any) -> dict[str, str]:
        headers = {}
        for line in filter(str.strip, super().clean(value).splitlines()):
            name, colon, text = map(str.strip, line.partition(":"))
            if not colon:
                raise ValidationError("Write each line as Name: value.")
            validate_pair(name, text, as_header=True)
            if is_secret(name, text):
                raise ValidationError(f"{name} looks like a secret. Give it in the credential.")
            if name.lower() in RESERVED_HEADERS:
                raise ValidationError(f"{name} can't be a fixed header.")
            headers[name] = text
        return headers


class DocumentSettingsForm(SettingsForm):
    headers = HeadersField(
        required=False,
        label="Fixed headers",
        help_text="Sent with every call, and not secret. One a line, such as X-Tenant: acme.",
    )

    class Meta(SettingsForm.Meta):
        fields = ["name", "url", "document_url"]
