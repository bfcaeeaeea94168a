"""The forms in which an admin enters a source's settings. Each kind of source names its own."""

from typing import Any

from django import forms

from tools.models import Source


class SettingsForm(forms.ModelForm[Source]):
    """Base form for adding or editing a source. Subclasses' own fields go in `Source.config`."""

    title = ""  # Its card under "Add a source". Empty means the kind's label.
    about = ""
    slug = ""  # The last part of its address there. Empty means the kind's name.
    superusers_only = False

    class Meta:
        model = Source
        fields = ["name", "url"]
        help_texts = {"name": "A short name for the source, such as github."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        config = self.instance.config
        self.initial.update({name: config[name] for name in self.declared_fields if name in config})

    @classmethod
    def fits(cls, source: Source) -> bool:
        """Return whether this form edits the given source, for kinds that have several forms."""
        return True

    def clean(self) -> None:
        """Copy the edited fields into `config` now, as the credential is validated against it."""
        super().clean()
        if not self.errors:
            self.instance.config = self.instance.config | self.edited_config()

    def edited_config(self) -> dict[str, Any]:
        """Return the `Source.config` entries whose fields the admin changed."""
        edited = self.declared_fields.keys() & self.changed_data
        return {name: self.cleaned_data[name] for name in edited}


class RawSettingsForm(SettingsForm):
    """Edits `Source.config` as raw JSON, for a kind of source that has no form of its own.

    Only superusers get it, since an unknown kind's settings could do anything.
    """

    about = "An installed kind of source, with its settings as JSON. For superusers only."
    superusers_only = True

    class Meta(SettingsForm.Meta):
        fields = ["name", "url", "config"]

    def clean_config(self) -> dict[str, Any]:
        config = self.cleaned_data["config"] or {}
        if not isinstance(config, dict):
            raise forms.ValidationError("Give a JSON object.")
        return config
