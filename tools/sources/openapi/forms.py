"""Admin forms for an OpenAPI source: which operations to import, and which headers are open."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator

from tools.credentials.shared import validate_pair
from tools.sources.http.forms import DocumentSettingsForm
from tools.sources.http.request import RESERVED_HEADERS

FILTERS = ("tags", "paths", "methods")  # Keys of `Source.config`.


class LinesField(forms.CharField):
    """A textarea with one entry on each line, cleaned to a list."""

    widget = forms.Textarea({"rows": 2, "spellcheck": "false"})

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        lines = (super().to_python(self.prepare_value(value)) or "").splitlines()
        return [line.strip() for line in lines if line.strip()]

    def validate(self, value: list[str]) -> None:
        ProhibitNullCharactersValidator()("".join(value))  # It finds none in a list.

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(initial) != self.to_python(data))


def validate_open_headers(names: list[str]) -> None:
    for name in names:
        validate_pair(name, "", as_header=True)
        if name.lower() in RESERVED_HEADERS:
            raise ValidationError(f"{name} can't be opened to arguments.")


class OpenAPIFields(forms.Form):
    """The filter and open-header fields, shared by the import form and the source's form."""

    tags = LinesField(label="Only these tags", help_text="For OpenAPI. One a line.")
    paths = LinesField(
        label="Only these paths",
        help_text="One a line. /repos also takes the paths under it, and * matches anything.",
    )
    methods = LinesField(
        label="Only these methods",
        help_text="One a line, such as GET. The filter is stored, and holds for every sync.",
    )
    open_headers = LinesField(
        label="Headers open to arguments",
        validators=[validate_open_headers],
        help_text="One a line. The model may set these where an operation declares them. "
        "If-Match and the other conditional headers are always open.",
    )


class OpenAPISettingsForm(OpenAPIFields, DocumentSettingsForm):
    pass


def chosen_config(given: dict[str, Any], *, clear_filter: bool = False) -> dict[str, list[str]]:
    """Convert an import's filter and header options to `Source.config` entries, if given."""
    validate_open_headers(given["open_headers"])
    names = ["open_headers"] if given["open_headers"] else []
    if clear_filter or any(given[name] for name in FILTERS):
        names += FILTERS
    return {name: given[name] for name in names}
