"""The forms in which an admin enters a source's settings. Each kind of source names its own."""

from typing import Any

from django import forms

from tools.models import Source


class SettingsForm(forms.ModelForm[Source]):
    """Adds or edits a source. A field that a subclass declares is kept in `Source.config`."""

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
        """Whether this is the form for the source, where its kind has several."""
        return True

    def clean(self) -> None:
        """Put the declared fields in the config now, since the credential is checked against it."""
        super().clean()
        if not self.errors:
            self.instance.config = self.instance.config | self.edited_config()

    def edited_config(self) -> dict[str, Any]:
        edited = self.declared_fields.keys() & self.changed_data
        return {name: self.cleaned_data[name] for name in edited}


class RawSettingsForm(SettingsForm):
    """For a kind without a form. Nothing says what its config can do, so it is a superuser's."""

    about = "An installed kind of source, with its settings as JSON. For superusers only."
    superusers_only = True

    class Meta(SettingsForm.Meta):
        fields = ["name", "url", "config"]

    def clean_config(self) -> dict[str, Any]:
        config = self.cleaned_data["config"] or {}
        if not isinstance(config, dict):
            raise forms.ValidationError("Give a JSON object.")
        return config
